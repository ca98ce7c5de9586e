"""OTLP over HTTP, passed on to the trace service's OTLP over gRPC."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceResponse,
)
from starlette.requests import Request
from starlette.responses import Response

from evaltrail.api.v1.options_pb2 import ROLE_EDITOR
from evaltrail.core.capacity import overloaded
from evaltrail.core.errors import Invalid, Unavailable
from evaltrail.core.rpc.calls import HEADER_VALUE, Call, require_role
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, Peers
from evaltrail.core.rpc.statuses import status_of
from evaltrail.gateway.otlp_json import from_json
from evaltrail.gateway.rest.bodies import read_body
from evaltrail.gateway.rest.responses import SAFE_HEADERS, is_our_fault, response_for

REQUESTS_AT_ONCE = 32
_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_PASSED_ON = re.compile(r"x-(evaltrail|oodle)-(project|experiment-id)")

# Does more with a request's bytes, beside storing its spans. Returns what it could not do.
Also = Callable[[bytes], Awaitable[list[str]]]


def _is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith(_JSON)


def _reply(request: Request, message: Message, status: int, headers: Mapping[str, str]) -> Response:
    if _is_json(request):
        return Response(json_format.MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)


def error_reply(request: Request, status: Status) -> Response:
    """An exporter sends its spans again after a 503, and drops them after a 500."""
    if is_our_fault(status):
        status = status_of(Unavailable(status.message))
    usual = response_for(status)
    headers = {k: v for k, v in usual.headers.items() if not k.startswith("content-")}
    return _reply(
        request, Status(code=status.code, message=status.message), usual.status_code, headers
    )


class Otlp:
    def __init__(self, peers: Peers) -> None:
        self._export: Any = peers["trace"].unary_unary(
            _METHOD, None, ExportTraceServiceResponse.FromString
        )
        self._under_way = 0

    async def export(
        self, call: Call, data: bytes, headers: Mapping[str, str]
    ) -> ExportTraceServiceResponse:
        passed = [(name, value) for name, value in headers.items() if _PASSED_ON.fullmatch(name)]
        if not all(HEADER_VALUE.fullmatch(value) for _, value in passed):
            raise Invalid("a project in a header must be printable ASCII; give its id")
        response: ExportTraceServiceResponse = await self._export(
            data, metadata=(*call.metadata, *passed), timeout=CALL_SECONDS_MAX
        )
        return response

    async def receive(self, request: Request, call: Call, also: Also | None = None) -> Response:
        require_role(call.caller, ROLE_EDITOR)
        if self._under_way >= REQUESTS_AT_ONCE:
            raise overloaded("http_spans", "other spans")
        self._under_way += 1
        try:
            data = await read_body(request)
            if _is_json(request):
                data = await asyncio.to_thread(from_json, data)
            response = await self.export(call, data, request.headers)
            if also and (problems := await also(data)):
                response.partial_success.error_message = "; ".join(problems[:10])
        finally:
            self._under_way -= 1
        return _reply(request, response, 200, SAFE_HEADERS)
