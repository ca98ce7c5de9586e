"""JSON responses, and the one table from gRPC's codes to HTTP's."""

import re
from collections.abc import AsyncIterable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import msgspec
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from starlette.responses import Response, StreamingResponse

from evaltrail.core.rpc.statuses import RETRY_SECONDS, code_of, info_of

HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    StatusCode.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.ALREADY_EXISTS: HTTPStatus.CONFLICT,
    StatusCode.ABORTED: HTTPStatus.CONFLICT,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}
_EXTRA_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"retry-after": str(RETRY_SECONDS)},
}
SAFE_HEADERS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}


class Error(msgspec.Struct):
    code: str
    message: str
    details: dict[str, str]


class ErrorBody(msgspec.Struct):
    error: Error


def json_response(body: Any, status: int = HTTPStatus.OK) -> Response:
    headers = SAFE_HEADERS | _EXTRA_HEADERS.get(status, {})
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def file_response(name: str, content_type: str, data: AsyncIterable[bytes]) -> Response:
    safe_name = re.sub(r"[^\w.-]+", "_", name)
    disposition = f"attachment; filename*=UTF-8''{quote(safe_name)}"
    headers = {**SAFE_HEADERS, "content-type": content_type, "content-disposition": disposition}
    return StreamingResponse(data, headers=headers)


def event_response(bodies: AsyncIterable[Any]) -> Response:
    # Users' JSON may be spread over lines, and a line break would end the event.
    lines = (msgspec.json.format(msgspec.json.encode(body), indent=-1) async for body in bodies)
    events = (b"data: %b\n\n" % line async for line in lines)
    return StreamingResponse(events, headers=SAFE_HEADERS, media_type="text/event-stream")


def error_response(status: int, code: str, message: str, details: Mapping[str, str]) -> Response:
    return json_response(ErrorBody(Error(code, message, dict(details))), status)


def response_for(status: Status) -> Response:
    info = info_of(status)
    http_status = HTTP_STATUSES.get(code_of(status), HTTPStatus.INTERNAL_SERVER_ERROR)
    return error_response(http_status, info.reason, status.message, info.metadata)


def is_our_fault(status: Status) -> bool:
    return response_for(status).status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
