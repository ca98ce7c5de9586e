"""Showing on a row the tokens that its task's spans used."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence

from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from evaltrail.api.v1 import experiment_pb2 as experiments
from evaltrail.api.v1 import trace_pb2 as traces
from evaltrail.gateway.adapters.backend import Backend
from evaltrail.gateway.adapters.scores import update_rows

_METRICS = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}
_MODEL_CALL_NANOSECONDS_MIN = 50_000_000
# Few, so that the spans that are still coming are not held up.
_READS_AT_ONCE = 2


def may_use_any(span: otlp.Span) -> bool:
    """Itself, or in spans sent earlier. Reading every trace would hold up the quickest tasks."""
    took = span.end_time_unix_nano - span.start_time_unix_nano
    return took >= _MODEL_CALL_NANOSECONDS_MIN or any(
        "usage" in pair.key or "token" in pair.key for pair in span.attributes
    )


def _used(row: experiments.Row, spans: Sequence[traces.Span]) -> dict[str, int]:
    """Without the judges' tokens. An agent's span may repeat its model calls', which come first."""
    children = defaultdict[str, list[traces.Span]](list)
    for span in spans:
        if span.kind != traces.SPAN_KIND_EVALUATOR:
            children[span.parent_span_id].append(span)
    task = [s for s in spans if s.span_id == row.span_id] if row.span_id else children.pop("", [])
    for span in task:
        task += children.pop(span.span_id, ())
    used = {}
    for metric, field in _METRICS.items():
        if counted := [span for span in task if getattr(span, field)]:
            calls = [span for span in counted if span.kind == traces.SPAN_KIND_MODEL]
            used[metric] = sum(getattr(span, field) for span in calls or counted)
    return used


async def join(backend: Backend, project_id: str, trace_ids: Collection[str]) -> list[str]:
    if not trace_ids:
        return []
    updates = defaultdict[str, list[experiments.Row]](list)
    reading = asyncio.Semaphore(_READS_AT_ONCE)

    async def count(found: experiments.FoundRow) -> None:
        wanted = traces.GetTraceRequest(project_id=project_id, trace_id=found.row.trace_id)
        async with reading:
            trace = (await backend(backend.to.traces.GetTrace, wanted)).trace
        used = _used(found.row, trace.spans)
        if any(found.row.metrics.get(name) != value for name, value in used.items()):
            updates[found.experiment.id].append(experiments.Row(id=found.row.id, metrics=used))

    async with backend.to.turn_on(f"tokens of {project_id}", trace_ids):
        query = experiments.FindRowsRequest(project_id=project_id, trace_ids=trace_ids)
        rows = (await backend(backend.to.experiments.FindRows, query)).found
        await asyncio.gather(
            *(count(r) for r in rows if r.experiment.source == experiments.SOURCE_API)
        )
        return await update_rows(backend, updates)
