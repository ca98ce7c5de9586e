"""The asynchronous client."""

import asyncio
import copy
import itertools
import os
import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, cast
from urllib.parse import quote

import aiohttp
import msgspec

from evaltrail.sdk import types
from evaltrail.sdk.git import target_branch
from evaltrail.sdk.locating import locate
from evaltrail.sdk.transport import (
    RETRY_SECONDS_DEFAULT,
    EvaltrailError,
    Transport,
    encode,
    parameter,
    path_of,
)

BATCH_ROWS_MAX = 1000
BATCH_BYTES_TARGET = 2 << 20
_UPLOAD_PART_BYTES = 1 << 20
_POLL_SECONDS_MIN, _POLL_SECONDS_MAX = 0.02, 0.5
_ID_PREFIXES = {
    "connection": "conn_",
    "dataset": "ds_",
    "evaluator": "eval_",
    "experiment": "exp_",
    "schedule": "sch_",
}

Kind = Literal["connection", "dataset", "evaluator", "experiment", "schedule"]


def row_ids() -> Iterator[str]:
    stem = secrets.token_hex(8)
    return (f"{stem}-{number:06}" for number in itertools.count())


def in_batches(rows: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = list[bytes](), 0
    for row in rows:
        batch.append(row)
        size += len(row)
        if len(batch) == BATCH_ROWS_MAX or size >= BATCH_BYTES_TARGET:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class AsyncClient:
    """A dataset or an experiment is given by its name or id. `rest` reaches every other route."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        project: str | None = None,
        retry_seconds: float = RETRY_SECONDS_DEFAULT,
    ) -> None:
        """`project` is a name or an id. Default: EVALTRAIL_PROJECT, else the key's project."""
        self.rest = Transport(*locate(url, api_key), retry_seconds)
        self._project = project or os.environ.get("EVALTRAIL_PROJECT")
        self._project_id: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.rest.close()

    def in_project(self, project: str | None) -> Self:
        """A view of this client that shares its connections. None keeps its project."""
        view = copy.copy(self)
        if project:
            view._project, view._project_id = project, None
        return view

    async def project_id(self) -> str | None:
        if self._project and not self._project_id:
            named = (await self.rest.get("projects", name=self._project))["projects"]
            self._project_id = named[0]["id"] if named else self._project
        return self._project_id

    async def find(self, kind: Kind, name_or_id: str) -> Any:
        if is_id(kind, name_or_id):
            return await self.rest.get(path_of("{}s/{}", kind, name_or_id))
        plural = f"{kind}s"
        listed = await self.rest.get(
            plural, name=name_or_id, projectId=await self.project_id(), limit=2
        )
        if not name_or_id or not listed[plural]:
            raise EvaltrailError(
                f'there is no {kind} "{name_or_id}"', f"{kind.upper()}_NOT_FOUND", 404
            )
        if len(listed[plural]) > 1:
            raise EvaltrailError(
                f'several {plural} are named "{name_or_id}"; give an id', "AMBIGUOUS_NAME"
            )
        return listed[plural][0]

    async def id_of(self, kind: Kind, name_or_id: str) -> str:
        return (
            name_or_id
            if is_id(kind, name_or_id)
            else str((await self.find(kind, name_or_id))["id"])
        )

    async def route_of(self, kind: Kind, name_or_id: str) -> str:
        return f"{kind}s/{await self.id_of(kind, name_or_id)}"

    async def create_dataset(self, /, name: str, **fields: Any) -> types.Dataset:
        created = await self.rest.post(
            "datasets", name=name, projectId=await self.project_id(), **fields
        )
        return cast(types.Dataset, created)

    async def dataset(self, dataset: str) -> types.Dataset:
        return cast(types.Dataset, await self.find("dataset", dataset))

    async def write_items(
        self, dataset: str, items: Iterable[types.Item], *, message: str | None = None
    ) -> int:
        """Adds and edits items, all or nothing. Returns the version."""
        route = f"{await self.route_of('dataset', dataset)}/items"
        return int((await self.rest.post(route, items=list(items), message=message))["version"])

    async def items(
        self, /, dataset: str, *, version: int | str | None = None, **filters: Any
    ) -> list[types.Item]:
        route = f"{await self.route_of('dataset', dataset)}/items"
        return [item async for item in self.rest.pages(route, "items", version=version, **filters)]

    async def import_file(
        self,
        /,
        dataset: str,
        file: str | os.PathLike[str],
        *,
        on_progress: Callable[[int], object] = int,
        **options: Any,
    ) -> types.ImportItemsResponse:
        """A new name makes a dataset."""
        path, route = Path(file), f"datasets/{dataset}/imports"
        if not is_id("dataset", dataset):
            route, options = (
                "imports",
                {**options, "name": dataset, "projectId": await self.project_id()},
            )
        path.open("rb").close()  # Else a missing file would pass for an outage, and be retried.

        async def parts() -> AsyncIterator[bytes]:
            with path.open("rb") as opened:
                while part := opened.read(_UPLOAD_PART_BYTES):
                    yield part
                    on_progress(opened.tell())

        def form() -> aiohttp.FormData:
            given = [(name, parameter(v)) for name, v in options.items() if v is not None]
            result = aiohttp.FormData(
                [*given, ("fileName", os.fsencode(path.name).decode(errors="replace"))]
            )
            result.add_field("file", parts(), filename="file")
            return result

        return cast(types.ImportItemsResponse, await self.rest.request("POST", route, form=form))

    async def create_experiment(self, /, name: str, **fields: Any) -> types.Experiment:
        """Or returns the one with this name, unless `ensureNew` is given."""
        created = await self.rest.post(
            "experiments", name=name, projectId=await self.project_id(), **fields
        )
        return cast(types.Experiment, created)

    async def experiment(self, experiment: str) -> types.Experiment:
        return cast(types.Experiment, await self.find("experiment", experiment))

    async def write_rows(self, experiment: str, rows: Iterable[types.Row]) -> list[str]:
        """Writes any number of rows, in order and in batches. Returns their ids."""
        experiment_id, fresh = await self.id_of("experiment", experiment), row_ids()
        # With an id on each row, a batch that is sent again doubles nothing.
        encoded = (encode(row if row.get("id") else {**row, "id": next(fresh)}) for row in rows)
        return [
            id_
            for batch in in_batches(encoded)
            for id_ in await self.write_encoded(experiment_id, batch)
        ]

    async def write_encoded(self, experiment_id: str, rows: Sequence[bytes]) -> list[str]:
        route, body = f"experiments/{experiment_id}/rows", {"rows": list(map(msgspec.Raw, rows))}
        return list(
            (await self.rest.request("POST", route, body=body, idempotency_key=None))["rowIds"]
        )

    async def rows(self, /, experiment: str, **filters: Any) -> list[types.Row]:
        route = f"{await self.route_of('experiment', experiment)}/rows"
        return [row async for row in self.rest.pages(route, "rows", **filters)]

    async def add_feedback(self, experiment: str, feedback: Iterable[types.Feedback]) -> list[str]:
        """Returns the ids that matched no row."""
        route = f"{await self.route_of('experiment', experiment)}/feedback"
        return list((await self.rest.post(route, feedback=list(feedback)))["missing"])

    async def summary(self, experiment: str, *, compare_to: str | None = None) -> types.Summary:
        route = f"{await self.route_of('experiment', experiment)}/summary"
        base_id = compare_to and await self.id_of("experiment", compare_to)
        return cast(types.Summary, await self.rest.get(route, compareTo=base_id))

    async def compare(
        self, /, base: str, *others: str, **query: Any
    ) -> types.CompareExperimentsResponse:
        """One page of cases, with the summaries."""
        ids = [await self.id_of("experiment", each) for each in (base, *others)]
        page = await self.rest.get("experiment-comparisons", experimentIds=ids, **query)
        return cast(types.CompareExperimentsResponse, page)

    async def gate(
        self,
        experiment: str,
        *,
        base: str | None = None,
        base_branch: str | None = None,
        no_base: bool = False,
        minimums: Mapping[str, float] | None = None,
        max_drops: Mapping[str, float] | None = None,
    ) -> types.GateResponse:
        """The base comes by default from the pull request's target branch, else from main."""
        if not (base or base_branch or no_base):
            base_branch = target_branch()
        await self._require_newest_of_its_name(experiment)
        decided = await self.rest.post(
            f"{await self.route_of('experiment', experiment)}:gate",
            baseExperimentId=base and await self.id_of("experiment", base),
            baseBranch=base_branch,
            noBase=no_base,
            min=minimums,
            maxDrop=max_drops,
        )
        return cast(types.GateResponse, decided)

    async def _require_newest_of_its_name(self, name: str) -> None:
        """A second `evaluate` under one name gets a number, and the first must not pass for it."""
        if is_id("experiment", name):
            return
        first = await self.experiment(name)
        numbered = await self.rest.get(
            "experiments", name=f"{name}-2", projectId=first["projectId"]
        )
        if any(later["createdAt"] > first["createdAt"] for later in numbered["experiments"]):
            raise EvaltrailError(
                f'"{name}" was taken when a later experiment asked for it, and became "{name}-2";'
                f" give that name, or this one's id: {first['id']}",
                "AMBIGUOUS_NAME",
            )

    async def watch_run(self, run_id: str) -> AsyncIterator[Any]:
        """The run, again and again until it has ended."""
        pause = _POLL_SECONDS_MIN
        while True:
            run = await self.rest.get(path_of("runs/{}", run_id))
            yield run
            if run["status"] not in ("pending", "running"):
                return
            # Ever more often towards the end, so that it is seen soon.
            done, total = run["progress"]["evaluated"], run["progress"]["total"]
            await asyncio.sleep(pause * max(0.1, 1 - done / (total or 1)))
            pause = min(pause * 1.1, _POLL_SECONDS_MAX)

    async def sign_in_link(self, page: str = "/") -> str:
        """It signs a browser in with this client's key, once, within an hour."""
        link = await self.rest.request("POST", "/sign-in/links", idempotency_key=None)
        return f"{self.rest.url}{link['path']}" + (f"&next={quote(page)}" if page != "/" else "")

    def link_to(self, summary: types.Summary) -> str:
        id_, base_id = summary["experimentId"], summary["baseExperimentId"]
        return self.rest.url + (
            f"/compare?id={base_id}&id={id_}" if base_id else f"/experiments/{id_}"
        )


def is_id(kind: Kind, text: str) -> bool:
    return bool(re.fullmatch(f"{_ID_PREFIXES[kind]}[0-9a-f]{{20}}", text))
