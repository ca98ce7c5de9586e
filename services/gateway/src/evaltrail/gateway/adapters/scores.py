"""Showing a trace's scores on its row.

Scores and rows arrive in any order. Whoever writes either then reads both, so the later one always
sees the earlier.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean

from evaltrail.api.v1 import experiment_pb2 as experiments
from evaltrail.api.v1 import trace_pb2 as traces
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.trace_pb2 import TraceScore
from evaltrail.gateway.adapters.backend import Backend, write_all


async def write_rows(backend: Backend, experiment_id: str, rows: Sequence[Row]) -> list[str]:
    async def write(some: Sequence[Row]) -> None:
        request = experiments.WriteRowsRequest(experiment_id=experiment_id, rows=some)
        await backend(backend.to.experiments.WriteRows, request)

    return await write_all(write, rows)


async def update_rows(backend: Backend, by_experiment: Mapping[str, Sequence[Row]]) -> list[str]:
    return [
        problem
        for experiment_id, updates in by_experiment.items()
        for problem in await write_rows(backend, experiment_id, updates)
    ]


async def write_scores(
    backend: Backend, project_id: str, scores: Sequence[TraceScore]
) -> list[str]:
    async def write(some: Sequence[TraceScore]) -> None:
        request = traces.WriteTraceScoresRequest(project_id=project_id, scores=some)
        await backend(backend.to.traces.WriteTraceScores, request)

    return await write_all(write, scores)


async def all_scores(backend: Backend, query: traces.ListTraceScoresRequest) -> list[TraceScore]:
    """Without the comments."""
    found = backend.every(backend.to.traces.ListTraceScores, query, "scores")
    return [score async for score in found if score.name]


def _as_update(row: Row, scores: Sequence[TraceScore]) -> Row:
    by_name = defaultdict[str, list[TraceScore]](list)
    for score in scores:
        by_name[score.name].append(score)
    update = Row(id=row.id)
    for name, given in by_name.items():
        values, newest = [each.value for each in given if each.HasField("value")], given[0]
        if outside := [value for value in values if not 0 <= value <= 1]:
            update.score_details[name].error = f"it is {outside[0]:g}, and scores are from 0 to 1"
        elif values:
            update.scores[name] = fmean(values)
            if newest.comment:
                update.score_details[name].reason = newest.comment
        elif newest.HasField("error"):
            update.score_details[name].error = newest.error or "error"
        else:
            update.score_details[name].skipped = (
                newest.skipped or f'it is the label "{newest.label}"'
            )
    return update


def _is_shown(row: Row, update: Row) -> bool:
    return all(row.scores.get(name) == value for name, value in update.scores.items()) and all(
        row.score_details.get(name) == detail for name, detail in update.score_details.items()
    )


def _updates(
    found: Sequence[experiments.FoundRow], scores: Sequence[TraceScore]
) -> Iterator[tuple[str, Row]]:
    rows, of_trace = (
        defaultdict[str, list[experiments.FoundRow]](list),
        defaultdict[str, list[TraceScore]](list),
    )
    for each in found:
        if each.experiment.source == experiments.SOURCE_API:
            rows[each.row.trace_id].append(each)
    for score in scores:
        of_trace[score.trace_id].append(score)
    for trace_id, sharing in rows.items():
        for each in sharing:
            # In a trace with several rows, only a score that names the row's span is its own.
            spans = (each.row.span_id, *([""] if len(sharing) == 1 else []))
            update = _as_update(each.row, [s for s in of_trace[trace_id] if s.span_id in spans])
            if not _is_shown(each.row, update):
                yield each.experiment.id, update


async def join(backend: Backend, project_id: str, trace_ids: Collection[str]) -> list[str]:
    if not trace_ids:
        return []
    rows, scores = await asyncio.gather(
        backend(
            backend.to.experiments.FindRows,
            experiments.FindRowsRequest(project_id=project_id, trace_ids=trace_ids),
        ),
        all_scores(
            backend, traces.ListTraceScoresRequest(project_id=project_id, trace_id=trace_ids)
        ),
    )
    by_experiment = defaultdict[str, list[Row]](list)
    for experiment_id, update in _updates(rows.found, scores):
        by_experiment[experiment_id].append(update)
    return await update_rows(backend, by_experiment)
