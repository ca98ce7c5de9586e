"""OTLP's JSON, which is protobuf's, except that ids are hexadecimal and not base64."""

import base64
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message
from msgspec import Raw
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import RECORD_TEXT_MAX, check_count, too_large
from evaltrail.gateway.rest.bodies import decoded

_IDS = ("traceId", "spanId", "parentSpanId")
_EMPTY = Raw(b"{}")


class _Scope(msgspec.Struct, gc=False):
    scope: Raw = _EMPTY
    spans: list[Raw] | None = None


class _Resource(msgspec.Struct, rename="camel", gc=False):
    resource: Raw = _EMPTY
    scope_spans: list[_Scope] | None = None
    # Protobuf's JSON may also have a field's own name.
    snake_case: list[_Scope] | None = msgspec.field(default=None, name="scope_spans")

    @property
    def scopes(self) -> list[_Scope]:
        return self.scope_spans or self.snake_case or []


class _Request(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource] | None = None
    snake_case: list[_Resource] | None = msgspec.field(default=None, name="resource_spans")


def _id_bytes(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:  # Too short for any id, so that its span alone is rejected.
        return b"\0"


def _fill(message: Message, written: Raw) -> None:
    if len(written) > RECORD_TEXT_MAX:
        raise too_large("a resource or a scope", RECORD_TEXT_MAX)
    try:
        members: dict[str, Any] = msgspec.json.decode(written) or {}
        members.pop("links", None)
        for name in filter(members.get, _IDS):
            members[name] = base64.b64encode(_id_bytes(members[name])).decode()
        json_format.ParseDict(members, message, ignore_unknown_fields=True)
    except (json_format.ParseError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"the body is not OTLP's JSON: {error}") from None


def from_json(body: bytes) -> bytes:
    """Span by span, since all of them decoded at once would take many times the body's size."""
    sent = decoded(body, _Request)
    resources = sent.resource_spans or sent.snake_case or []
    scopes = (scope for resource in resources for scope in resource.scopes)
    check_count("spans", sum(len(scope.spans or ()) for scope in scopes))
    request = ExportTraceServiceRequest()
    for resource in resources:
        resource_spans = request.resource_spans.add()
        _fill(resource_spans.resource, resource.resource)
        for scope in resource.scopes:
            scope_spans = resource_spans.scope_spans.add()
            _fill(scope_spans.scope, scope.scope)
            for span in scope.spans or ():
                # Left empty, one that is too large is rejected, and the others are kept.
                _fill(scope_spans.spans.add(), span if len(span) <= RECORD_TEXT_MAX else _EMPTY)
    return request.SerializeToString()
