"""The workloads in Phoenix's own API. Each is checked as ours is, and returns its seconds."""

import asyncio
import io
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import aiohttp
import asyncpg

from bench import data
from bench.calls import fetch, json_body
from bench.context import unique_name
from bench.data import Json
from bench.peer import server
from bench.timing import expect, side_by_side, timed

_EDIT = """mutation($input: PatchDatasetExamplesInput!) {
    patchDatasetExamples(input: $input) { dataset { id } } }"""
_EXAMPLE = "query($id: ID!) { node(id: $id) { ... on DatasetExample { revision { output } } } }"
_SUMMARY = """query($id: ID!) { node(id: $id) { ... on Experiment {
    runCount errorRate annotationSummaries { annotationName meanScore count errorCount } } } }"""
# The main fields of its own comparison page.
_COMPARISON = """query($base: ID!, $other: ID!, $count: Int!) {
    compareExperiments(first: $count, baseExperimentId: $base, compareExperimentIds: [$other]) {
        edges { node {
            example { id revision { input output } }
            repeatedRunGroups { experimentId runs {
                output error annotations { edges { node { name score } } } } } } } } }"""


class Phoenix:
    def __init__(self, running: server.Server, http: aiohttp.ClientSession) -> None:
        self.server, self._http = running, http

    async def _call(self, verb: str, path: str, **options: Any) -> Any:
        return await fetch(self._http, verb, self.server.url + path, **options)

    async def _post(self, path: str, **body: object) -> Any:
        reply = await self._call("POST", path, **json_body(body))
        expect(reply.get("errors"), None)
        return reply["data"]

    async def _graphql(self, query: str, **variables: object) -> Any:
        return await self._post("/graphql", query=query, variables=variables)

    async def analyse(self) -> None:
        """Gives its planner the statistics that a server in long use would have."""
        db = await asyncpg.connect(self.server.database_url)
        await db.execute("VACUUM ANALYZE")
        await db.close()

    async def _upload(self, count: int, **options: Any) -> tuple[float, Json]:
        seconds, reply = await timed(self._call("POST", "/v1/datasets/upload?sync=true", **options))
        expect(reply["data"]["num_created_examples"], count)
        return seconds, reply["data"]

    async def import_json(self, items: Sequence[Json]) -> tuple[float, Json]:
        """Also returns the dataset. Its inputs and outputs must be objects."""
        body = {
            "action": "create",
            "name": unique_name(),
            "inputs": [{"input": item["input"]} for item in items],
            "outputs": [{"expected_output": item["expectedOutput"]} for item in items],
            "metadata": [item["metadata"] for item in items],
        }
        return await self._upload(len(items), **json_body(body))

    async def import_csv(self, file: bytes, count: int) -> float:
        form = aiohttp.FormData({"action": "create", "name": unique_name()})
        kinds = ("input", "output", "metadata", "metadata", "metadata")
        for kind, column in zip(kinds, data.COLUMNS, strict=True):
            form.add_field(f"{kind}_keys[]", column)
        form.add_field("file", io.BytesIO(file), filename="items.csv", content_type="text/csv")
        return (await self._upload(count, data=form))[0]

    async def examples(self, dataset: Json) -> list[Json]:
        """At the version that the import made."""
        path = f"/v1/datasets/{dataset['dataset_id']}/examples?version_id={dataset['version_id']}"
        return list((await self._call("GET", path))["data"]["examples"])

    async def read_items(self, dataset: Json, answers: list[str]) -> float:
        seconds, examples = await timed(self.examples(dataset))
        expect(sorted(each["output"]["expected_output"] for each in examples), answers)
        return seconds

    async def edit(self, dataset: Json, example_id: str, answer: str) -> float:
        value = {"expected_output": answer}
        change = {"replace": {"exampleId": example_id, "field": "OUTPUT", "value": value}}
        patch = {"datasetId": dataset["dataset_id"], "operations": [change]}
        seconds, _ = await timed(self._graphql(_EDIT, input=patch))
        expect((await self._graphql(_EXAMPLE, id=example_id))["node"]["revision"]["output"], value)
        return seconds

    async def create_experiment(self, dataset: Json) -> str:
        path = f"/v1/datasets/{dataset['dataset_id']}/experiments"
        return str((await self._post(path, name=unique_name()))["id"])

    async def write_score(self, run_id: str, name: str, score: float) -> None:
        await self._post(
            "/v1/experiment_evaluations",
            experiment_run_id=run_id,
            name=name,
            annotator_kind="CODE",
            result={"score": score},
            **_times(),
        )

    async def write_rows(
        self, experiment: str, examples: Sequence[Json], rows: Sequence[Json]
    ) -> tuple[float, dict[str, str]]:
        """It has no batches: one request for a row, and one for each score. Also gives the ids."""
        example_ids, run_ids = {each["metadata"]["case"]: each["id"] for each in examples}, {}

        async def write(row: Json) -> None:
            run = await self._post(
                f"/v1/experiments/{experiment}/runs",
                dataset_example_id=example_ids[row["id"]],
                output=row["output"],
                repetition_number=1,
                **_times(),
            )
            run_ids[row["id"]] = run["id"]
            for name, score in row["scores"].items():
                await self.write_score(run["id"], name, score)

        seconds = await side_by_side(write, rows)
        await self.summary(experiment, data.averages(rows))
        return seconds, run_ids

    async def summary(self, experiment: str, wanted: data.Averages) -> float:
        seconds, reply = await timed(self._graphql(_SUMMARY, id=experiment))
        found = {
            each["annotationName"]: (each["count"], round(each["meanScore"], data.DIGITS))
            for each in reply["node"]["annotationSummaries"]
        }
        expect(found, wanted)
        return seconds

    async def read_rows(self, experiment: str, wanted: list[data.Result]) -> float:
        seconds, rows = await timed(self._call("GET", f"/v1/experiments/{experiment}/json"))
        expect(sorted(_result(row["output"], row["annotations"]) for row in rows), wanted)
        return seconds

    async def compare(self, base: str, new: str, count: int, known: set[data.Pair]) -> float:
        seconds, reply = await timed(self._graphql(_COMPARISON, base=base, other=new, count=count))
        pairs = set()
        for edge in reply["compareExperiments"]["edges"]:
            runs = {
                each["experimentId"]: each["runs"] for each in edge["node"]["repeatedRunGroups"]
            }
            pairs.add(
                tuple(
                    _result(run["output"], [each["node"] for each in run["annotations"]["edges"]])
                    for run in (*runs[base], *runs[new])
                )
            )
        expect(len(pairs & known), count)
        return seconds

    async def run(self, dataset: Json, model_url: str) -> float:
        """By its SDK. Its server also makes runs, but paces them at 5 calls a second."""
        command = [server.PYTHON, "-m", "bench.peer.evaluate", self.server.url]
        done = await asyncio.to_thread(
            subprocess.run,
            [*map(str, command), dataset["dataset_id"], model_url],
            env=server.environment(),
            cwd=server.ROOT,
            capture_output=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        seconds, experiment = done.stdout.decode().split()
        await self.summary(experiment, {"exact_match": (dataset["num_created_examples"], 1)})
        return float(seconds)


def _times() -> dict[str, str]:
    return dict.fromkeys(("start_time", "end_time"), datetime.now(UTC).isoformat())


def _result(output: str, annotations: list[Json]) -> data.Result:
    scores = {each["name"]: each["score"] for each in annotations}
    return data.result_of({"output": output, "scores": scores})
