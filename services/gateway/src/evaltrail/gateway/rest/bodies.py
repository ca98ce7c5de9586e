"""Reading request bodies within the limits."""

import zlib
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import msgspec
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from evaltrail.core.errors import Invalid, TooLarge
from evaltrail.core.jsontext import too_deep
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, REQUEST_BYTES_MAX, too_large
from evaltrail.gateway.rest.codec import codec_for

_FORM_OVERHEAD_BYTES = MEGABYTE
# Each takes some hundred bytes once decoded, however few it took in the body.
_OBJECTS_MAX = 2_000_000
_FORM_FIELDS_MAX = 100

T = TypeVar("T")


async def _limited(
    request: Request, what: str, bytes_max: int, slack: int = 0
) -> AsyncGenerator[bytes, None]:
    if int(request.headers.get("content-length", 0)) > bytes_max + slack:
        raise too_large(what, bytes_max)
    size = 0
    async for part in request.stream():
        size += len(part)
        if size > bytes_max + slack:
            raise too_large(what, bytes_max)
        yield part


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding != "gzip":
        raise Invalid(f'the content encoding must be gzip, not "{encoding[:100]}"')
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        plain = stream.decompress(body, REQUEST_BYTES_MAX + 1)
    except zlib.error as error:
        raise Invalid(f"the body is not valid gzip: {error}") from None
    if len(plain) > REQUEST_BYTES_MAX:
        raise too_large("the request, once decompressed,", REQUEST_BYTES_MAX)
    if not stream.eof or stream.unused_data:
        raise Invalid("the body is not one whole gzip stream")
    return plain


async def read_body(request: Request, bytes_max: int = REQUEST_BYTES_MAX) -> bytes:
    sent = b"".join([part async for part in _limited(request, "the request", bytes_max)])
    return _decompressed(sent, request.headers.get("content-encoding", "").lower())


async def read_json(request: Request, descriptor: Any) -> dict[str, Any]:
    """The keyword arguments of the request's message."""
    codec = codec_for(descriptor)
    return codec.read([decoded(await read_body(request), codec.struct)])[0]


def decoded(body: bytes, shape: type[T]) -> T:
    if body.count(b"{") > _OBJECTS_MAX:
        raise TooLarge(f"the request has more objects than the limit of {_OBJECTS_MAX:,}")
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"the body is wrong: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"the body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise too_deep("the body") from None


async def read_form(request: Request) -> FormData:
    """The file waits on disk, since the options may come after it."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Invalid('send multipart/form-data, with the file in a part named "file"')
    stream = _limited(request, "the file", FILE_BYTES_MAX, _FORM_OVERHEAD_BYTES)
    try:
        parser = MultiPartParser(request.headers, stream, max_files=1, max_fields=_FORM_FIELDS_MAX)
        return await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Invalid(f"the form cannot be read: {error}") from None
