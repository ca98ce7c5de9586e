"""One request, given as REST's JSON, made ready for REST or for gRPC. Only sending it is timed."""

import io
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
import grpc
import msgspec

from bench.data import Json
from evaltrail.core.rpc.peers import open_channel
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.routes import declared_routes
from harness.stack import Stack

Send = Callable[[], Awaitable[Any]]

_ROUTES = {route.method.descriptor.name: route for route in declared_routes()}
_PART_BYTES = 1 << 20


async def fetch(http: aiohttp.ClientSession, verb: str, url: str, **options: Any) -> Any:
    """The client that both products are timed with. Gives a reply's JSON, or a file's bytes."""
    async with http.request(verb, url, **options) as response:
        body = await response.read()
        if not response.ok:
            raise RuntimeError(f"{verb} {url}: {response.status} {body!r:.500}")
        is_json = response.content_type == "application/json"
        return msgspec.json.decode(body) if is_json else body


def json_body(value: object) -> dict[str, Any]:
    body = io.BytesIO(msgspec.json.encode(value))
    return {"data": body, "headers": {"content-type": "application/json"}}


def _parameters(fields: Json) -> Json:
    """A message's fields go into a query with a full stop after its name."""
    nested = {name: value for name, value in fields.items() if isinstance(value, dict)}
    inner = {f"{name}.{key}": each for name in nested for key, each in nested[name].items()}
    return {name: value for name, value in fields.items() if name not in nested} | inner


def message_of(rpc: str, fields: Json) -> Any:
    method = _ROUTES[rpc].method
    codec = codec_for(method.descriptor.input_type)
    given = {method.rpc.takes: fields} if method.rpc.takes else fields
    struct = msgspec.json.decode(msgspec.json.encode(given), type=codec.struct)
    return method.request_type(**codec.read([struct])[0])


def json_of(rpc: str, reply: Any) -> Any:
    """A gRPC reply as REST would give it, so that one check serves both."""
    route = _ROUTES[rpc]
    if route.is_download:
        return b"".join(each.part.data for each in reply)
    body = getattr(reply, route.method.rpc.body) if route.method.rpc.body else reply
    return msgspec.json.decode(msgspec.json.encode(codec_for(route.reply).write([body])[0]))


class Calls:
    """An upload's fields are `file`, with its bytes, and `options`."""

    def __init__(self, stack: Stack, http: aiohttp.ClientSession) -> None:
        self._http, self._url = http, f"{stack.url}/api/v1"
        self.metadata = (("x-api-key", stack.admin_key),)
        self.channels: Mapping[str, grpc.aio.Channel] = {
            name: open_channel(address) for name, address in stack.state.grpc.items()
        }

    async def close(self) -> None:
        for channel in self.channels.values():
            await channel.close()

    def over_rest(self, rpc: str, fields: Json) -> Send:
        route, rest = _ROUTES[rpc], dict(fields)
        named = route.request.fields_by_name
        path = route.path.format_map({f: rest.pop(named[f].json_name) for f in route.path_fields})
        options: dict[str, Any] = {"params": _parameters(rest)}
        if route.is_upload:
            options = {"data": aiohttp.FormData(rest.get("options", {}))}
            options["data"].add_field("file", io.BytesIO(rest["file"]), filename="items")
        elif route.has_json_body:
            options = json_body(rest)
        return lambda: fetch(self._http, route.verb, f"{self._url}/{path}", **options)

    def over_grpc(self, rpc: str, fields: Json) -> Send:
        route = _ROUTES[rpc]
        method = route.method
        stub = getattr(self.channels[method.host], method.shape)(
            method.path, method.request_type.SerializeToString, method.response_type.FromString
        )
        request = message_of(rpc, {name: v for name, v in fields.items() if name != "file"})
        if route.is_upload:
            file, starts = fields["file"], range(0, len(fields["file"]), _PART_BYTES)
            parts = [method.request_type(data=file[at : at + _PART_BYTES]) for at in starts]
            request = iter([request, *parts])

        async def send() -> Any:
            call = stub(request, metadata=self.metadata)
            return [each async for each in call] if route.is_download else await call

        return send
