"""What happens around every HTTP request: its id, its key, its room, and its errors."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from evaltrail.core.capacity import SMALL_BYTES_MAX, Bound, Capacity, Share
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.rpc import calls
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.statuses import status_of
from evaltrail.gateway.rest.responses import response_for

CAPACITY = Capacity("http")
# How long a client that holds room may send or take nothing.
STALL_SECONDS_MAX = 60
_CLIENT_CLOSED_REQUEST = 499

Handler = Callable[[Request], Awaitable[Response]]


def share_of(request: Request) -> Share:
    """A request that was not `admitted` has a small limit of its own, and holds nothing."""
    share: Share | None = request.scope.get("share")
    return share or _Uncounted()


class _Uncounted(Share):
    def take(self, bound: Bound, amount: int = 1) -> None:
        pass


class _LargeResponse(Response):
    """It counts until the client has it."""

    def __init__(self, whole: Response, *, may_be_refused: bool) -> None:
        self.status_code, self.raw_headers = whole.status_code, whole.raw_headers
        self.body = whole.body
        self._share = Share(is_exempt=not may_be_refused)
        self._share.take(CAPACITY.memory, len(self.body))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._share, contextlib.suppress(TimeoutError):
            head = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **head})
            for start in range(0, len(self.body), MEGABYTE):
                part = bytes(self.body[start : start + MEGABYTE])
                async with asyncio.timeout(STALL_SECONDS_MAX):
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            await send({"type": "http.response.body"})


def admitted(
    keyring: Keyring,
    serve: Callable[[Request, Call], Awaitable[Response]],
    key_in: Callable[[Request], str] = lambda request: calls.api_key_in(request.headers),
    on_error: Callable[[Request, Status], Response] = lambda _request, status: response_for(status),
) -> Handler:
    """The services check the key again. Here it spares reading a stranger's body."""

    async def answer(request: Request) -> Response:
        request_id = calls.request_id_in(request.headers)
        structlog.contextvars.bind_contextvars(request_id=request_id)
        try:
            api_key = key_in(request)
            caller = await keyring.authenticate(api_key)
            is_read = request.method == "GET"
            with Share() as request.scope["share"]:
                share_of(request).take(CAPACITY.reads if is_read else CAPACITY.writes)
                response = await serve(request, Call(caller, api_key, request_id, keyring))
            if len(getattr(response, "body", b"")) > SMALL_BYTES_MAX:
                response = _LargeResponse(response, may_be_refused=is_read)
        except ClientDisconnect:
            response = Response(status_code=_CLIENT_CLOSED_REQUEST)
        except Exception as error:
            response = on_error(request, status_of(error))
        response.raw_headers.append((calls.REQUEST_ID.encode(), request_id.encode()))
        return response

    return answer
