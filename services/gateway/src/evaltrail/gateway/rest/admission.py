"""What happens around every HTTP request: its id, its key, and its errors."""

from collections.abc import Awaitable, Callable

import structlog
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from evaltrail.core.rpc import calls
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.statuses import status_of
from evaltrail.gateway.rest.responses import response_for

_CLIENT_CLOSED_REQUEST = 499

Handler = Callable[[Request], Awaitable[Response]]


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
            response = await serve(request, Call(caller, api_key, request_id, keyring))
        except ClientDisconnect:
            response = Response(status_code=_CLIENT_CLOSED_REQUEST)
        except Exception as error:
            response = on_error(request, status_of(error))
        response.raw_headers.append((calls.REQUEST_ID.encode(), request_id.encode()))
        return response

    return answer
