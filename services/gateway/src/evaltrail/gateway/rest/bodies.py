"""Reading request bodies within the limits."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any, TypeVar

import msgspec
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from evaltrail.core.capacity import RECORD_WEIGHT_BYTES, Bound
from evaltrail.core.errors import Invalid, Unavailable
from evaltrail.core.jsontext import too_deep
from evaltrail.core.limits import (
    FILE_BYTES_MAX,
    MEGABYTE,
    REQUEST_BYTES_MAX,
    REQUEST_OBJECTS_MAX,
    check_count,
    too_large,
    too_many,
)
from evaltrail.gateway.rest.admission import CAPACITY, STALL_SECONDS_MAX, share_of
from evaltrail.gateway.rest.codec import codec_for
from evaltrail.gateway.rest.outlines import check_entries

_FORM_OVERHEAD_BYTES = MEGABYTE
_FORM_FIELDS_MAX = 100

T = TypeVar("T")


async def _limited(
    request: Request, bound: Bound, what: str, bytes_max: int, slack: int = 0
) -> AsyncGenerator[bytes, None]:
    """Bytes count as they come, so a slow client holds only what it has sent."""
    announced = int(request.headers.get("content-length", 0))
    if announced > bytes_max + slack:
        raise too_large(what, bytes_max)
    bound.require(announced)
    size, share, parts = 0, share_of(request), request.stream()
    while part := await (_in_time(parts) if size else anext(parts)):
        size += len(part)
        if size > bytes_max + slack:
            raise too_large(what, bytes_max)
        share.take(bound, len(part))
        yield part
        if size == announced:
            break
    await parts.aclose()


async def _in_time(parts: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(STALL_SECONDS_MAX):
            return await anext(parts)
    except TimeoutError:
        raise Unavailable(f"no more of the body came for {STALL_SECONDS_MAX} s") from None


def _decompressed(body: bytes, encoding: str, bytes_max: int) -> bytes:
    if encoding != "gzip":
        raise Invalid(f'the content encoding must be gzip, not "{encoding[:100]}"')
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        plain = stream.decompress(body, bytes_max + 1)
    except zlib.error as error:
        raise Invalid(f"the body is not valid gzip: {error}") from None
    if len(plain) > bytes_max:
        raise too_large("the request, once decompressed,", bytes_max)
    if not stream.eof or stream.unused_data:
        raise Invalid("the body is not one whole gzip stream")
    return plain


async def read_body(request: Request, bytes_max: int = REQUEST_BYTES_MAX) -> bytes:
    parts = _limited(request, CAPACITY.memory, "the request", bytes_max)
    body = sent = b"".join([part async for part in parts])
    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity"):
        body = _decompressed(sent, encoding, bytes_max)
        share_of(request).take(CAPACITY.memory, len(body) - len(sent))
    return body


async def read_json(request: Request, descriptor: Any) -> dict[str, Any]:
    """The keyword arguments of the request's message."""
    codec = codec_for(descriptor)
    return codec.read([await read_as(request, codec.struct)])[0]


async def read_as(request: Request, shape: type[T]) -> T:
    sent = decoded(await read_body(request), shape)
    records = sum(len(each) for _, each in _lists_in(sent))
    share_of(request).take(CAPACITY.memory, records * RECORD_WEIGHT_BYTES)
    return sent


def _lists_in(sent: Any) -> list[tuple[str, list[Any]]]:
    members: Iterable[tuple[str, Any]] = [("the body", sent)]
    if isinstance(sent, msgspec.Struct):
        members = zip(sent.__struct_encode_fields__, msgspec.structs.astuple(sent), strict=True)
    return [(name, value) for name, value in members if isinstance(value, list)]


def decoded(body: bytes, shape: type[T]) -> T:
    if body.count(b"{") > REQUEST_OBJECTS_MAX:
        raise too_many("objects", REQUEST_OBJECTS_MAX)
    try:
        check_entries(body, shape)
        sent = msgspec.json.decode(body or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"the body is wrong: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"the body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise too_deep("the body") from None
    for name, elements in _lists_in(sent):  # Before each is made into something larger.
        check_count(name, len(elements))
    return sent


async def read_form(request: Request) -> FormData:
    """The file waits on disk, since the options may come after it."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Invalid('send multipart/form-data, with the file in a part named "file"')
    stream = _limited(request, CAPACITY.disk, "the file", FILE_BYTES_MAX, _FORM_OVERHEAD_BYTES)
    try:
        parser = MultiPartParser(request.headers, stream, max_files=1, max_fields=_FORM_FIELDS_MAX)
        return await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Invalid(f"the form cannot be read: {error}") from None
