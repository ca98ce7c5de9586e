"""One REST route, answered by its RPC."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from http import HTTPStatus
from typing import Any

from google.protobuf.message import Message
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.paging import PAGE_SIZE_DEFAULT
from evaltrail.core.rpc import calls
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, LONG_CALL_SECONDS_MAX, Peers
from evaltrail.gateway.rest.bodies import read_form, read_json
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.parameters import read_parameters
from evaltrail.gateway.rest.responses import (
    event_response,
    file_response,
    json_response,
)
from evaltrail.gateway.rest.routes import Route

# A service makes long pages faster than they are turned into JSON, so they would pile up here.
LONG_PAGES_AT_ONCE = 4

Metadata = list[tuple[str, str]]


class Endpoint:
    def __init__(self, route: Route, peers: Peers) -> None:
        method = route.method
        self._route = route
        self._has_json_body = route.has_json_body
        streams = self._download if route.is_download else self._watch
        senders = {"unary_unary": self._call, "stream_unary": self._upload, "unary_stream": streams}
        self._send = senders[method.shape]
        self._seconds_max = LONG_CALL_SECONDS_MAX if method.rpc.reads_log else CALL_SECONDS_MAX
        self._long_pages = asyncio.Semaphore(LONG_PAGES_AT_ONCE)
        self._reply = codec_for(route.reply)
        self._rpc = getattr(peers[method.host], method.shape)(
            method.path, method.request_type.SerializeToString, method.response_type.FromString
        )

    async def answer(self, request: Request, call: Call) -> Response:
        calls.require_role(call.caller, self._route.method.rpc.role)
        metadata = list(call.metadata)
        if key := calls.idempotency_key_in(request.headers):
            metadata.append((calls.IDEMPOTENCY_KEY, key))
        return await self._send(request, metadata)

    def _message(self, request: Request, body: dict[str, Any], form: Iterable[Any] = ()) -> Any:
        route = self._route
        given = [*request.query_params.multi_items(), *form]
        fields = {**read_parameters(route.request, given), **body} if given else body
        fields.update((name, request.path_params[name]) for name in route.path_fields)
        try:
            return route.method.request_type(**fields)
        except UnicodeError:
            raise Invalid("the request is not valid UTF-8") from None

    async def _call(self, request: Request, metadata: Metadata) -> Response:
        body = await read_json(request, self._route.body) if self._has_json_body else {}
        takes = self._route.method.rpc.takes
        message = self._message(request, {takes: body} if takes else body)
        del body  # It holds a second copy of a large request.
        is_long = getattr(message, "limit", 0) > PAGE_SIZE_DEFAULT
        async with self._long_pages if is_long else contextlib.nullcontext():
            reply = await self._rpc(message, metadata=metadata, timeout=self._seconds_max)
        return self._respond(reply)

    async def _upload(self, request: Request, metadata: Metadata) -> Response:
        form = await read_form(request)
        try:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise Invalid('the form has no file in a part named "file"')
            others = (part for part in form.multi_items() if part[0] != "file")
            first = self._message(request, {}, [("fileName", file.filename or ""), *others])

            async def parts() -> AsyncIterator[Message]:
                yield first
                while data := await file.read(MEGABYTE):
                    yield self._route.method.request_type(data=data)

            reply = await self._rpc(parts(), metadata=metadata, timeout=LONG_CALL_SECONDS_MAX)
        finally:
            await form.close()
        return self._respond(reply)

    async def _stream(self, request: Request, metadata: Metadata) -> tuple[Any, AsyncIterator[Any]]:
        """The first reply, until which an error can still be told as one, and all the replies."""
        stream = self._rpc(
            self._message(request, {}), metadata=metadata, timeout=LONG_CALL_SECONDS_MAX
        )
        later = aiter(stream)
        first = await anext(later)

        async def replies() -> AsyncIterator[Any]:
            # A later error breaks the connection, so no one takes part of the answer for all of it.
            try:
                yield first
                async for reply in later:
                    yield reply
            finally:
                stream.cancel()

        return first, replies()

    async def _download(self, request: Request, metadata: Metadata) -> Response:
        first, replies = await self._stream(request, metadata)
        data = (reply.part.data async for reply in replies)
        return file_response(first.part.name, first.part.content_type, data)

    async def _watch(self, request: Request, metadata: Metadata) -> Response:
        _, replies = await self._stream(request, metadata)
        return event_response(self._body_of(reply) async for reply in replies)

    def _body_of(self, reply: Message) -> Any:
        field = self._route.method.rpc.body
        return self._reply.write([getattr(reply, field) if field else reply])[0]

    def _respond(self, reply: Message) -> Response:
        created = self._route.method.rpc.creates and not getattr(reply, "existed", False)
        return json_response(self._body_of(reply), HTTPStatus.CREATED if created else HTTPStatus.OK)
