"""OTLP's own RPC. The gateway passes requests over HTTP on to it."""

from datetime import UTC, datetime

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from prometheus_client import Counter

from evaltrail.core.capacity import overloaded
from evaltrail.core.errors import NotFound, TooLarge
from evaltrail.core.limits import (
    MEGABYTE,
    RECORD_BYTES_MAX,
    REQUEST_BYTES_MAX,
    check_count,
    too_large,
)
from evaltrail.core.rpc.calls import Call
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace.conventions import first_text
from evaltrail.trace.intake import Intake
from evaltrail.trace.spans import attributes_of, copied_bytes, is_acceptable

BACKLOG_BYTES_MAX = 32 * MEGABYTE
RESOURCES_MAX = 10_000
_PROJECT_HEADERS = ("x-evaltrail-project", "x-oodle-project")
_EXPERIMENT_HEADERS = ("x-evaltrail-experiment-id", "x-oodle-experiment-id")
_PROJECT_ATTRIBUTES = ("evaltrail.project", "oodle.project")
_UNACCEPTABLE = (
    "a span is at most 8 MB, and needs a trace id of 16 bytes and span ids of 8,"
    " hexadecimal in JSON and not all zero"
)

SPANS = Counter("evaltrail_spans", "Spans that were sent", ["outcome"])


class Receiver:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    async def export(
        self, call: Call, request: otlp.ExportTraceServiceRequest
    ) -> otlp.ExportTraceServiceResponse:
        if self._intake.backlog_bytes > BACKLOG_BYTES_MAX:
            raise overloaded("span_backlog", "spans that wait to be indexed")
        if len(request.resource_spans) > RESOURCES_MAX:
            raise TooLarge(f"a request has at most {RESOURCES_MAX:,} resources")
        headers, data = dict(call.headers), request.SerializeToString()
        batch = SpanBatch(experiment_id=first_text(headers, _EXPERIMENT_HEADERS) or "")
        batch.copied_bytes = copied_bytes(request)
        if len(data) + batch.copied_bytes > REQUEST_BYTES_MAX:
            what = "this request, with its resource's attributes counted once for each span,"
            raise too_large(what, REQUEST_BYTES_MAX)
        batch.received_at.FromDatetime(datetime.now(UTC))
        named = first_text(headers, _PROJECT_HEADERS)
        by_name: dict[str | None, str] = {None: await call.project_named(named or "")}
        problems, total, accepted, may_be_large = set[str](), 0, 0, len(data) > RECORD_BYTES_MAX
        known: set[str] | None = None
        for resource in request.resource_spans:
            own = (
                None
                if named
                else first_text(attributes_of(resource.resource.attributes), _PROJECT_ATTRIBUTES)
            )
            if own not in by_name and (known is None or own in known):
                try:
                    by_name[own] = await call.project_named(own or "")
                except NotFound as error:
                    problems.add(str(error))
                    # An unknown name refreshes the keyring, and once is enough for a request.
                    projects = call.keyring.projects.values()
                    known = known or {name for each in projects for name in (each.id, each.name)}
            batch.project_ids.append(by_name.setdefault(own, ""))
            for scope in resource.scope_spans:
                total += len(scope.spans)
                check_count("spans", total)
                if by_name[own]:
                    accepted += sum(
                        is_acceptable(s, may_be_large=may_be_large) for s in scope.spans
                    )
        if accepted:
            await self._intake.accept(batch, data)
        SPANS.labels("accepted").inc(accepted)
        response = otlp.ExportTraceServiceResponse()
        if rejected := total - accepted:
            SPANS.labels("rejected").inc(rejected)
            response.partial_success.rejected_spans = rejected
            response.partial_success.error_message = min(
                problems,
                default=_UNACCEPTABLE,
            )
        return response
