"""A row's place in its trace. No I/O."""

from google.protobuf.timestamp_pb2 import Timestamp

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN, FoundRow
from evaltrail.core import jsontext
from evaltrail.core.failures import has_failed
from evaltrail.core.ids import derived_trace, trace_id_of
from evaltrail.core.times import from_unix, timestamp_if


def trace_id_for(found: FoundRow) -> str:
    return trace_id_of(found.row.trace_id) or derived_trace(found.experiment.id, found.row.id)[0]


def _own_span(found: FoundRow) -> api.Span:
    row, metrics = found.row, found.row.metrics

    def time(name: str, otherwise: Timestamp) -> Timestamp:
        return timestamp_if(from_unix(metrics.get(name, 0))) or otherwise

    def tokens(name: str) -> int | None:
        return int(metrics[name]) if 0 <= metrics.get(name, -1) < 1e12 else None

    start = time("start", found.experiment.created_at)
    return api.Span(
        span_id=row.span_id or derived_trace(found.experiment.id, row.id)[1],
        name=found.experiment.name,
        kind=api.SPAN_KIND_MODEL if "tokens" in metrics else api.SPAN_KIND_STEP,
        start_time=start,
        end_time=time("end", start),
        input=row.input,
        output=row.output,
        error=jsontext.plain(row.error) if has_failed(row) else None,
        input_tokens=tokens("prompt_tokens"),
        output_tokens=tokens("completion_tokens"),
        attributes="{}",
        events="[]",
    )


def with_row(sent: api.Trace | None, found: FoundRow) -> api.Trace:
    """The row is the root if nothing was sent, or if a run gave its agent the row's span."""
    row, trace = found.row, sent or api.Trace(trace_id=trace_id_for(found))
    if sent is None or (found.experiment.source == SOURCE_RUN and row.span_id):
        own = _own_span(found)
        trace.spans.insert(0, own)
        trace.name, trace.input, trace.output = own.name, own.input, own.output
        trace.start_time.CopyFrom(own.start_time)
        trace.end_time.CopyFrom(own.end_time)
        trace.span_count += 1
        trace.error_count += own.HasField("error")
        trace.input_tokens = trace.input_tokens or own.input_tokens
        trace.output_tokens = trace.output_tokens or own.output_tokens
    trace.project_id, trace.experiment_id = found.experiment.project_id, found.experiment.id
    trace.row_id = row.id
    return trace


def add_row_scores(trace: api.Trace, found: FoundRow) -> None:
    row = found.row
    for name in sorted(row.scores.keys() - {score.name for score in trace.scores}):
        reason = row.score_details[name].reason if name in row.score_details else None
        trace.scores.add(
            id=f"row:{name}",
            trace_id=trace.trace_id,
            name=name,
            value=row.scores[name],
            comment=reason or None,
        )
