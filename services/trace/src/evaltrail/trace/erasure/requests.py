"""Looking into an OTLP request, and taking traces out of it. No I/O."""

from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from evaltrail.core.finding import Needle
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace.spans import copied_bytes, is_acceptable


class TraceKey(NamedTuple):
    project_id: str
    trace_id: str


# Stands for what was stored with a request and is in no trace, such as a rejected span.
NOBODY = TraceKey("", "")


def _key(project_id: str, span: Span) -> TraceKey:
    is_taken = project_id and is_acceptable(span, may_be_large=True)
    return TraceKey(project_id, span.trace_id.hex()) if is_taken else NOBODY


def traces_in(batch: SpanBatch, data: bytes) -> set[TraceKey]:
    """A span counts even if it was rejected for its size."""
    resources = ExportTraceServiceRequest.FromString(data).resource_spans
    return {
        TraceKey(project_id, trace_id.hex())
        for resource, project_id in zip(resources, batch.project_ids, strict=True)
        for trace_id in {span.trace_id for scope in resource.scope_spans for span in scope.spans}
    }


def _written(span: Span) -> Iterator[object]:
    """Not its ids and times, whose bytes and digits would match by chance."""
    yield from (span.name, span.trace_state, span.status.message, span.attributes)
    yield from ((event.name, event.attributes) for event in span.events)
    yield from ((link.trace_state, link.attributes) for link in span.links)


def holders_of(needle: Needle, batch: SpanBatch, data: bytes) -> set[TraceKey]:
    """A text in a header, a resource or a scope is in each of the traces under it."""
    may_be_in: Callable[[bytes], bool] = needle.may_be_in if not needle.is_number else bool
    in_header, found = needle.is_in(batch.experiment_id), set[TraceKey]()
    if not (in_header or may_be_in(data)):
        return found
    resources = ExportTraceServiceRequest.FromString(data).resource_spans
    for resource, project_id in zip(resources, batch.project_ids, strict=True):
        in_resource = in_header or needle.is_in((resource.resource, resource.schema_url))
        if in_resource and not resource.scope_spans:
            found.add(NOBODY)
        for scope in resource.scope_spans:
            in_scope = in_resource or needle.is_in((scope.scope, scope.schema_url))
            if in_scope and not scope.spans:
                found.add(NOBODY)
            found.update(
                _key(project_id, span)
                for span in scope.spans
                if in_scope
                or (may_be_in(span.SerializeToString()) and needle.is_in(_written(span)))
            )
    return found


def without(erased: Set[TraceKey], batch: SpanBatch, data: bytes) -> tuple[SpanBatch, bytes]:
    """The other traces alone, with the resources and scopes that they need."""
    old, new = ExportTraceServiceRequest.FromString(data), ExportTraceServiceRequest()
    kept = SpanBatch(received_at=batch.received_at)
    for resource, project_id in zip(old.resource_spans, batch.project_ids, strict=True):
        scopes = []
        for scope in resource.scope_spans:
            keys = ((span, _key(project_id, span)) for span in scope.spans)
            if spans := [span for span, key in keys if key != NOBODY and key not in erased]:
                scopes.append(type(scope)(scope=scope.scope, spans=spans))
        if scopes:
            new.resource_spans.add(resource=resource.resource, scope_spans=scopes)
            kept.project_ids.append(project_id)
            kept.experiment_id = batch.experiment_id
    kept.copied_bytes = copied_bytes(new)
    return kept, new.SerializeToString()
