"""Experiments as Langfuse's SDK records them: by spans, and before version 5 by links too."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from starlette.background import BackgroundTask
from starlette.responses import Response

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.dataset_pb2 import FindItemsRequest
from evaltrail.api.v1.trace_pb2 import GetTraceRequest
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.ids import derived_trace, trace_id_of
from evaltrail.core.limits import NAME_CHARACTERS_MAX
from evaltrail.core.rpc.statuses import Refused
from evaltrail.gateway.adapters import scores, tokens
from evaltrail.gateway.adapters.backend import NULL, PROJECT_HEADER, Backend, text_of
from evaltrail.gateway.adapters.langfuse import spans
from evaltrail.gateway.adapters.langfuse.datasets import find_item
from evaltrail.gateway.adapters.langfuse.spans import Run
from evaltrail.gateway.rest.responses import is_our_fault


class _Link(msgspec.Struct, rename="camel"):
    run_name: str
    dataset_item_id: str
    trace_id: str
    observation_id: str | None = None
    run_description: str | None = None
    dataset_version: str | None = None
    metadata: msgspec.Raw = NULL


def linked_run_id(dataset_id: str, name: str) -> str:
    return derived_trace(dataset_id, name)[1]


async def _experiment_id(backend: Backend, run: Run) -> str:
    request = api.CreateExperimentRequest(
        name=run.name[: NAME_CHARACTERS_MAX - 10],
        external_id=run.external_id[:NAME_CHARACTERS_MAX],
        description=run.description,
        metadata=run.metadata,
        # Its own name here may have gained a number, since ours are unique in the project.
        parameters=jsontext.encode({"runName": run.name}),
        dataset_id=run.dataset_id,
        dataset_version=run.dataset_id and run.dataset_version,
    )
    return (await backend(backend.to.experiments.CreateExperiment, request)).experiment.id


async def _write(backend: Backend, run: Run, rows: list[api.Row]) -> list[str]:
    async def complete_rows() -> None:
        if run.dataset_id:
            ids = [row.dataset_item_id for row in rows]
            query = FindItemsRequest(
                dataset_id=run.dataset_id, version=run.dataset_version, ids=ids
            )
            items = {
                f.item.id: f.item
                for f in (await backend(backend.to.datasets.FindItems, query)).found
            }
            for row in rows:
                if row.dataset_item_id in items:
                    spans.complete(row, items[row.dataset_item_id])

    try:
        experiment_id, _ = await asyncio.gather(_experiment_id(backend, run), complete_rows())
    except Refused as refusal:
        if is_our_fault(refusal.status):
            raise
        if refusal.reason != "DATASET_NOT_FOUND" or not run.dataset_id:
            return [str(refusal)]
        return await _write(backend, run._replace(dataset_id=""), rows)
    return await scores.write_rows(backend, experiment_id, rows)


async def _complete_links(backend: Backend, project_id: str, roots: Sequence[api.Row]) -> list[str]:
    """A row that a link made has no result until the root of its trace comes."""
    results = {root.trace_id: root for root in roots}
    query = api.FindRowsRequest(project_id=project_id, trace_ids=results)
    problems = []
    for found in (await backend(backend.to.experiments.FindRows, query)).found if roots else ():
        if found.experiment.source == api.SOURCE_API and not (found.row.output or found.row.error):
            row = api.Row(id=found.row.id)
            row.MergeFrom(results[found.row.trace_id])
            problems += await scores.write_rows(backend, found.experiment.id, [row])
            problems += await scores.join(backend, project_id, [row.trace_id])
    return problems


async def receive_spans(backend: Backend) -> Response:
    """Into the key's project, where the SDK's datasets and scores are, whatever the spans say."""
    project_id, named = (
        await backend.call.project(""),
        backend.request.headers.get(PROJECT_HEADER, ""),
    )
    if await backend.call.project_named(named) != project_id:
        raise Invalid("Langfuse's SDK writes to its key's project; use a key of the one you named")

    uncounted = set[str]()

    async def count_tokens() -> None:
        # One request's at a time, which leaves the services free for the spans that follow.
        async with backend.to.turn_on("counting tokens", [project_id]):
            await tokens.join(backend, project_id, uncounted)

    async def record(data: bytes) -> list[str]:
        found = spans.read(data)
        problems = await scores.write_scores(backend, project_id, found.failures)
        for run, rows in found.rows.items():
            problems += await _write(backend, run, rows)
        traces = {row.trace_id for rows in found.rows.values() for row in rows}
        ended = traces | {root.trace_id for root in found.roots}
        uncounted.update(ended & found.may_use_tokens)
        traces |= {failure.trace_id for failure in found.failures}
        problems += await scores.join(backend, project_id, traces)
        return problems + await _complete_links(backend, project_id, found.roots)

    response = await backend.receive_spans({PROJECT_HEADER: project_id}, record)
    if uncounted:  # After the answer, since the SDK drops spans while it waits for one.
        response.background = BackgroundTask(count_tokens)
    return response


async def link_item(backend: Backend) -> Any:
    link, project_id = await backend.body(_Link), await backend.call.project("")
    found, trace_id = await find_item(backend, link.dataset_item_id), trace_id_of(link.trace_id)
    run = Run(
        linked_run_id(found.dataset_id, link.run_name),
        link.run_name,
        found.dataset_id,
        link.dataset_version or "",
        link.run_description or "",
        text_of(link.metadata),
    )
    row = api.Row(
        id=spans.row_id(trace_id, found.item.id),
        trace_id=trace_id,
        span_id=link.observation_id,
        dataset_item_id=found.item.id,
        input=found.item.input,
        expected=found.item.expected_output,
        metadata=found.item.metadata,
        tags=found.item.tags,
    )
    write = api.WriteRowsRequest(experiment_id=await _experiment_id(backend, run), rows=[row])
    await backend(backend.to.experiments.WriteRows, write)
    if not link.observation_id:  # Its trace may have come already. With a span's id, it follows.
        try:
            wanted = GetTraceRequest(trace_id=trace_id, project_id=project_id)
            if output := (await backend(backend.to.traces.GetTrace, wanted)).trace.output:
                await _complete_links(
                    backend, project_id, [api.Row(trace_id=trace_id, output=output)]
                )
                await tokens.join(backend, project_id, [trace_id])
        except Refused as refusal:
            if is_our_fault(refusal.status):
                raise
    now = datetime.now(UTC)
    return {
        "id": row.id,
        "datasetRunId": run.external_id,
        "datasetRunName": run.name,
        "datasetItemId": found.item.id,
        "traceId": link.trace_id,
        "observationId": link.observation_id,
        "createdAt": now,
        "updatedAt": now,
    }
