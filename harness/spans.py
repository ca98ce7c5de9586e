"""Spans like those of an instrumented agent."""

import os
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evaltrail.core.jsontext import encode

SPANS_PER_TRACE = 4


def batch_of(count: int) -> ExportTraceServiceRequest:
    """Each is about 1 KB, and has ten attributes."""
    request, now = ExportTraceServiceRequest(), time.time_ns()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number in range(count):
        span = spans.add(
            name="chat", span_id=os.urandom(8), start_time_unix_nano=now, end_time_unix_nano=now + 1
        )
        if number % SPANS_PER_TRACE:
            root = spans[number - number % SPANS_PER_TRACE]
            span.trace_id, span.parent_span_id = root.trace_id, root.span_id
        else:
            span.trace_id = os.urandom(16)
        texts = {
            f"gen_ai.{side}.messages": encode(
                [{"role": role, "parts": [{"type": "text", "content": os.urandom(150).hex()}]}]
            )
            for side, role in (("input", "user"), ("output", "assistant"))
        }
        for key, value in (
            texts | {f"app.field{n}": "value" for n in range(6)} | {"gen_ai.request.model": "fake"}
        ).items():
            span.attributes.add(key=key).value.string_value = value
        span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = 100
    return request
