"""From OTLP's spans to rows of the `spans` table."""

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.limits import RECORD_BYTES_MAX
from evaltrail.core.telemetry import log
from evaltrail.core.times import moment
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace import conventions
from evaltrail.trace.conventions import Attributes, first_text

COLUMNS = (
    *("trace_id", "project_id", "span_id", "is_root", "is_error", "is_model"),
    *("start_time", "end_time", "received_at", "name", "model", "input_tokens", "output_tokens"),
    *("tags", "environment", "session_id", "user_id", "experiment_id", "alias"),
    *("input", "output", "details", "trace_name", "trace_input", "trace_output"),
)
_ENVIRONMENT = ("langfuse.environment", "deployment.environment.name", "deployment.environment")
_SESSION = ("session.id", "gen_ai.conversation.id")
_EXPERIMENT = ("evaltrail.experiment.id", "oodle.experiment.id", "langfuse.experiment.id")
_EPOCH = datetime.fromtimestamp(0, UTC)


def is_acceptable(span: otlp.Span, *, may_be_large: bool) -> bool:
    lengths = len(span.trace_id), len(span.span_id), len(span.parent_span_id) or 8
    has_ids = lengths == (16, 8, 8) and any(span.trace_id) and any(span.span_id)
    return has_ids and not (may_be_large and span.ByteSize() > RECORD_BYTES_MAX)


def copied_bytes(request: ExportTraceServiceRequest) -> int:
    return sum(
        each.resource.ByteSize() * max(0, sum(len(scope.spans) for scope in each.scope_spans) - 1)
        for each in request.resource_spans
    )


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return list(map(_value, value.array_value.values))
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return kind and getattr(value, kind)


def attributes_of(pairs: Iterable[KeyValue]) -> Attributes:
    # Most values are strings, and asking for one is far quicker than asking for the kind.
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _time(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _error(span: otlp.Span, attributes: Attributes, events: conventions.Events) -> str | None:
    if (
        span.status.code != otlp.Status.STATUS_CODE_ERROR
        and attributes.get("langfuse.observation.level") != "ERROR"
    ):
        return None
    said = (
        span.status.message,
        attributes.get("langfuse.observation.status_message"),
        *(event["attributes"].get("exception.message") for event in events),
    )
    return str(next(filter(None, said), "error"))


def _searchable(json: str) -> str:
    return jsontext.with_strings(json, str) if "\\u" in json else json


def _row(
    span: otlp.Span, shared: Attributes, project_id: str, batch: SpanBatch, received_at: datetime
) -> tuple[Any, ...]:
    attributes = shared | attributes_of(span.attributes)
    events = [
        {"name": e.name, "time": _time(e.time_unix_nano), "attributes": attributes_of(e.attributes)}
        for e in span.events
    ]
    has_flattened = ".0." in "".join(attributes)
    earlier, reasoning = list[Any](), list[Any]()
    input_ = conventions.take_input(attributes, events, earlier, has_flattened=has_flattened)
    output = conventions.take_output(attributes, events, reasoning, has_flattened=has_flattened)
    if earlier:
        attributes["input.reasoning"] = earlier
    if reasoning:
        attributes["output.reasoning"] = reasoning
    trace_input = conventions.take_of_trace(attributes, "input")
    trace_output = conventions.take_of_trace(attributes, "output")
    model, error = conventions.model_of(attributes), _error(span, attributes, events)
    tokens_in = conventions.tokens_of(attributes, "input", "prompt")
    tokens_out = conventions.tokens_of(attributes, "output", "completion")
    span_id, kind = span.span_id.hex(), conventions.kind_of(attributes, model)
    parent_id = span.parent_span_id.hex() if any(span.parent_span_id) else None
    # Given a trace's id, Langfuse makes up a parent that never comes.
    is_root = parent_id is None or attributes.get("langfuse.internal.as_root") in (True, "true")
    if is_root:
        input_, output = input_ or trace_input, output or trace_output
    start = span.start_time_unix_nano
    end = max(start, span.end_time_unix_nano)
    details = api.Span(
        span_id=span_id,
        parent_span_id=parent_id,
        name=span.name,
        kind=kind,
        error=error,
        model=model,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        attributes=jsontext.encode(attributes),
        events=jsontext.encode(events),
    )
    details.start_time.seconds, details.start_time.nanos = divmod(start, 10**9)
    details.end_time.seconds, details.end_time.nanos = divmod(end, 10**9)
    tags = conventions.tags_of(attributes)
    return (
        *(span.trace_id.hex(), project_id, span_id, is_root, error is not None),
        *(kind == api.SPAN_KIND_MODEL, _time(start), _time(end), received_at),
        span.name.replace("\0", "")[:256],
        *(model, tokens_in, tokens_out, jsontext.encode(tags) if tags else None),
        first_text(attributes, _ENVIRONMENT),
        first_text(attributes, _SESSION),
        first_text(attributes, ("user.id",)),
        batch.experiment_id or first_text(attributes, _EXPERIMENT),
        first_text(attributes, ("braintrust.id",)),
        *(_searchable(input_), _searchable(output), details.SerializeToString()),
        first_text(attributes, ("langfuse.trace.name",)),
        *(_searchable(trace_input) or None, _searchable(trace_output) or None),
    )


def rows_of(batch: SpanBatch, data: bytes) -> Iterator[tuple[Any, ...]]:
    received_at, may_be_large = moment(batch.received_at), len(data) > RECORD_BYTES_MAX
    resources = ExportTraceServiceRequest.FromString(data).resource_spans
    for resource, project_id in zip(resources, batch.project_ids, strict=True):
        shared = attributes_of(resource.resource.attributes)
        for scope in resource.scope_spans if project_id else ():
            for span in scope.spans:
                try:
                    if is_acceptable(span, may_be_large=may_be_large):
                        yield _row(span, shared, project_id, batch, received_at)
                except Exception:  # One span must not stop all later ones. It stays in the stream.
                    log.exception("a span cannot be read", trace=span.trace_id.hex())
