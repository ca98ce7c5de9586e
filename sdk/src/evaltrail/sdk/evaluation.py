"""Running a task over cases, scoring it, and recording the result as an experiment."""

import contextlib
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

import msgspec

from evaltrail.sdk import git
from evaltrail.sdk.blocking import wait_for
from evaltrail.sdk.cases import rows_for
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.outbox import Heading, Upload
from evaltrail.sdk.report import print_summary, printable
from evaltrail.sdk.runner import Evaluation, Runner
from evaltrail.sdk.scoring import TASK_ARGUMENTS, Scorers, bind, name_of
from evaltrail.sdk.transport import RETRY_SECONDS_DEFAULT, EvaltrailError, encode
from evaltrail.sdk.uploading import check_settings, run_and_upload
from evaltrail.sdk.wording import counted

P = ParamSpec("P")
T = TypeVar("T")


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
        runner = Runner(bind(task, TASK_ARGUMENTS, threads), Scorers(scorers, threads))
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
            await check_settings(upload, client)
        work = runner.run(cases, repetitions, concurrency, upload, quiet)
        waiting_in = await run_and_upload(work, upload, client, retry_seconds)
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
