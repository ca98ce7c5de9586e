"""Running a task over cases, scoring it, and recording the result as an experiment."""

import asyncio
import contextlib
import copy
import functools
import itertools
import os
import sys
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, ParamSpec, TypeVar, cast

import msgspec

from evaltrail.sdk import git
from evaltrail.sdk.blocking import wait_for
from evaltrail.sdk.cases import rows_for
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.outbox import Heading, Upload
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.report import counted, print_summary, printable
from evaltrail.sdk.scoring import TASK_ARGUMENTS, Call, Scorers, bind, describe, name_of
from evaltrail.sdk.transport import RETRY_SECONDS_DEFAULT, EvaltrailError, Unreachable, encode
from evaltrail.sdk.types import Row, Summary

_UPLOAD_INTERVAL_SECONDS = 0.5
_CHECK_SECONDS_MAX = 1
_ANSWER_SECONDS_MAX = 30

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Evaluation:
    """`rows` and `averages` are always there. The rest says how far the upload got."""

    rows: list[Row]
    # Over the rows that have each score. None if no row has it.
    averages: dict[str, float | None]
    # Rows on which the task or a scorer raised.
    error_count: int
    experiment_id: str | None = None
    name: str | None = None
    summary: Summary | None = None
    url: str | None = None
    # Where the rows wait for `evaltrail upload`, if the server did not take them all.
    waiting_in: Path | None = None


async def evaluate_async(
    data: str | Iterable[Mapping[str, Any]],
    task: Callable[..., Any],
    scorers: Sequence[Any] | Mapping[str, Any] = (),
    *,
    name: str | None = None,
    concurrency: int = 8,
    repetitions: int = 1,
    base: str | None = None,
    dataset_version: int | str | None = None,
    parameters: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    tags: Sequence[str] = (),
    lower_is_better: Sequence[str] = (),
    url: str | None = None,
    api_key: str | None = None,
    project: str | None = None,
    retry_seconds: float = RETRY_SECONDS_DEFAULT,
    quiet: bool = False,
) -> Evaluation:
    """Run `task` on each case of `data`, a dataset's name or dicts, and score its outputs.

    An exception in the task or a scorer is recorded on its row. If the server stays away, the
    evaluation still finishes, and its rows wait on disk.
    """
    if concurrency < 1 or repetitions < 1:
        raise ValueError("concurrency and repetitions must be at least 1")
    experiment = {
        "name": name or name_of(task),
        "ensureNew": True,
        "parameters": parameters,
        "metadata": metadata,
        "tags": tags,
        "lowerIsBetter": lower_is_better,
        "repoInfo": git.repo_info(),
    }
    async with contextlib.AsyncExitStack() as resources:
        threads = ThreadPoolExecutor(concurrency, "evaltrail")
        resources.callback(threads.shutdown, wait=False, cancel_futures=True)
        runner = _Runner(bind(task, TASK_ARGUMENTS, threads), Scorers(scorers, threads))
        client: AsyncClient | EvaltrailError
        try:
            client = AsyncClient(url, api_key, project=project, retry_seconds=retry_seconds)
            await resources.enter_async_context(client)
        except EvaltrailError as no_server:
            client = no_server
        if isinstance(data, str):
            if isinstance(client, EvaltrailError):
                raise client
            data, pinned = await _read_dataset(client, data, dataset_version)
            experiment |= pinned
        cases = rows_for(data)
        experiment["plannedRowCount"] = len(cases) * repetitions
        server = client.rest.url if isinstance(client, AsyncClient) else url
        # Encoded now, so that settings which are not JSON fail before any task has run.
        upload = Upload(
            Heading(
                server,
                project or os.environ.get("EVALTRAIL_PROJECT"),
                msgspec.json.decode(encode(experiment)),
                base,
            )
        )
        if isinstance(client, AsyncClient):
            await _check_settings(upload, client)
        work = runner.run(cases, repetitions, concurrency, upload, quiet)
        waiting_in = await _run_and_upload(work, upload, client, retry_seconds)
        evaluation = runner.result(upload.heading.experiment_id, waiting_in)
        if isinstance(client, AsyncClient) and not waiting_in:
            with contextlib.suppress(EvaltrailError):  # The rows are safe, and the averages known.
                await _report(client, evaluation, quiet)
    if not quiet and evaluation.summary is None:
        _print_averages(evaluation)
    return evaluation


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(function(*args, **kwargs), "evaluating")

    return call


evaluate = _blocking(evaluate_async)


async def _read_dataset(
    client: AsyncClient, dataset: str, version: int | str | None
) -> tuple[Sequence[Mapping[str, Any]], dict[str, Any]]:
    id_ = await client.id_of("dataset", dataset)
    number = (await client.rest.get(f"datasets/{id_}/items", version=version, limit=1))["version"]
    return await client.items(id_, version=number), {"datasetId": id_, "datasetVersion": number}


async def _check_settings(upload: Upload, client: AsyncClient) -> None:
    """If the server is at hand and refuses the experiment, say so before a task costs money."""
    try:
        async with asyncio.timeout(_CHECK_SECONDS_MAX):
            await upload.send(client)
    except TimeoutError:
        pass
    except EvaltrailError as error:
        if error.code in ("INVALID_REQUEST", "TOO_LARGE", "PROJECT_NOT_FOUND"):
            raise


class _Runner:
    def __init__(self, task: Call, scorers: Scorers) -> None:
        self._task = task
        self._scorers = scorers
        self._rows: dict[int, Row] = {}

    async def run(
        self, cases: list[Row], repetitions: int, concurrency: int, upload: Upload, quiet: bool
    ) -> None:
        jobs = enumerate(itertools.product(enumerate(cases, 1), range(1, repetitions + 1)))

        async def work() -> None:
            for index, ((number, case), repetition) in jobs:
                self._rows[index], encoded = await self._row(f"{number}#{repetition}", case)
                upload.waiting.append(encoded)
                bar.advance(shown)
                await asyncio.sleep(0)  # A task that never waits must not keep the upload waiting.

        with progress_bar(hidden=quiet) as bar:
            shown = bar.add_task(
                printable(upload.heading.experiment["name"]), total=len(cases) * repetitions
            )
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work())

    async def _row(self, id_: str, case: Row) -> tuple[Row, bytes]:
        row: Row = {"id": id_, **case}
        # Copies, so a task that changes its input changes neither the record nor a repetition.
        values = copy.deepcopy({name: case.get(name) for name in ("input", "expected", "metadata")})
        start, began = time.time(), time.perf_counter()
        try:
            row["output"] = values["output"] = await self._task(values)
            row["metrics"] = {"start": start, "end": start + time.perf_counter() - began}
            values["input"] = case["input"]
            await self._scorers.score(row, values)
            return row, encode(row)
        except Exception as error:
            row = cast(Row, {"id": id_, **case, "error": describe(error)})
            return row, encode(row)

    def result(self, experiment_id: str | None, waiting_in: Path | None) -> Evaluation:
        rows = [row for _, row in sorted(self._rows.items())]
        averages = {}
        for name in self._scorers.names:
            values = [row["scores"][name] for row in rows if name in row.get("scores", ())]
            averages[name] = fmean(values) if values else None
        errors = sum(
            "error" in row or any("error" in d for d in row.get("scoreDetails", {}).values())
            for row in rows
        )
        return Evaluation(rows, averages, errors, experiment_id, waiting_in=waiting_in)


async def _run_and_upload(
    work: Coroutine[Any, Any, None],
    upload: Upload,
    client: AsyncClient | EvaltrailError,
    retry_seconds: float,
) -> Path | None:
    """Returns where the rows wait, if some could not be sent."""
    running = asyncio.create_task(work)
    problem: object = "it was interrupted"
    try:
        problem = (
            client
            if isinstance(client, EvaltrailError)
            else await _keep_sending(upload, client, running, retry_seconds)
        )
        await running
    finally:
        running.cancel()
        is_whole = upload.heading.experiment_id and not upload.waiting
        file = None if is_whole else upload.save()
        if file:
            print(
                f"Evaltrail could not upload {counted(len(upload.waiting), 'row')}:"
                f" {printable(problem)}\n"
                f"They wait in {file}. Send them with `evaltrail upload`.",
                file=sys.stderr,
            )
    return file


async def _keep_sending(
    upload: Upload, client: AsyncClient, running: asyncio.Task[None], retry_seconds: float
) -> object:
    """Until the work has ended and all is sent. Returns why not, if it gave up."""
    while True:
        had_ended, left = running.done(), len(upload.waiting)
        try:
            async with asyncio.timeout(retry_seconds + _ANSWER_SECONDS_MAX):
                await upload.send(client)
        except (Unreachable, TimeoutError) as outage:
            if running.done() and not (had_ended and len(upload.waiting) < left):
                return str(outage) or "the server does not answer"
        except EvaltrailError as refusal:
            return refusal
        else:
            if had_ended:
                return None
        await asyncio.wait([running], timeout=_UPLOAD_INTERVAL_SECONDS)


async def _report(client: AsyncClient, evaluation: Evaluation, quiet: bool) -> None:
    id_ = str(evaluation.experiment_id)
    evaluation.name = (await client.experiment(id_))["name"]
    evaluation.summary = summary = await client.summary(id_)
    evaluation.url = client.link_to(summary)
    # The server may have refused a row, which then counts as an error there.
    stored = {score["name"]: score["average"] for score in summary["scores"]}
    evaluation.averages = {name: stored.get(name) for name in evaluation.averages}
    evaluation.error_count = max(evaluation.error_count, summary["errorCount"])
    if not quiet:
        # The last experiment may be of other cases, and is then no comparison.
        is_paired = any(
            score.get("pairs") or score.get("changedCases") for score in summary["scores"]
        )
        base = await client.experiment(str(summary["baseExperimentId"])) if is_paired else None
        print_summary(summary, evaluation.name, base["name"] if base else None)
        print(evaluation.url)


def _print_averages(evaluation: Evaluation) -> None:
    for name, average in evaluation.averages.items():
        print(f"{printable(name)}: {'no scores' if average is None else f'{average:.1%}'}")
    print(f"{counted(len(evaluation.rows), 'row')}, {evaluation.error_count:,} with errors")
