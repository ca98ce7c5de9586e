import os
import time

import httpx
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {
        {str: "stringValue", int: "intValue", bool: "boolValue", float: "doubleValue"}[
            type(value)
        ]: value
    }


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def span(attributes=None, parent=None, **fields):
    """In OTLP's JSON."""
    now = time.time_ns()
    return {
        "traceId": parent["traceId"] if parent else os.urandom(16).hex(),
        "spanId": os.urandom(8).hex(),
        "parentSpanId": parent["spanId"] if parent else "",
        "name": "step",
        "startTimeUnixNano": str(now),
        "endTimeUnixNano": str(now + 1000),
        "attributes": pairs(attributes or {}),
        **fields,
    }


def exchange(question, answer, **attributes):
    return span({"input.value": question, "output.value": answer, **attributes})


def send(api, *spans, resource=None, headers=None) -> httpx.Response:
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": spans}]}
    return api.http.post(f"{api.url}/v1/traces", json={"resourceSpans": [group]}, headers=headers)


def provider_for(api, exporter=None, **resource):
    provider = TracerProvider(resource=Resource(resource), shutdown_on_exit=False)
    exporter = exporter or OTLPSpanExporter(f"{api.url}/v1/traces", headers={"x-api-key": api.key})
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
