"""Calling another service in a way that tells a refusal from an outage."""

from typing import TypeVar

import grpc

from evaltrail.core.errors import Unavailable
from evaltrail.core.rpc.calls import IDEMPOTENCY_KEY, Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX
from evaltrail.core.rpc.statuses import Refused, code_of, status_of

Request = TypeVar("Request")
Response = TypeVar("Response")


async def ask(
    call: Call,
    method: "grpc.aio.UnaryUnaryMultiCallable[Request, Response]",
    request: Request,
    idempotency_key: str = "",
    *,
    seconds_max: float = CALL_SECONDS_MAX,
) -> Response:
    metadata = (*call.metadata, (IDEMPOTENCY_KEY, idempotency_key))
    try:
        return await method(request, metadata=metadata, timeout=seconds_max)
    except grpc.aio.AioRpcError as error:
        status = status_of(error)
    if code_of(status) is grpc.StatusCode.UNAVAILABLE:
        raise Unavailable(status.message)
    raise Refused(status)
