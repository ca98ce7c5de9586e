"""Looking for a text in all that users wrote, whatever its spelling in JSON."""

import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
from asyncpg import Record
from google.protobuf.message import Message

from evaltrail.api.v1.erasure_pb2 import SearchTextResponse
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_text

PAGE_SECONDS = 20
PAGE_MATCHES = 10_000

M = TypeVar("M", bound=Message)


class Needle:
    def __init__(self, text: str) -> None:
        check_text("text", text)
        if not text.strip():
            raise Invalid('"text" is missing or blank')
        self._text = text.strip().lower()
        self._word = max(re.findall("[a-z0-9]+", self._text), key=len, default="").encode()

    def may_be_in(self, data: bytes) -> bool:
        """A quick test on serialized messages. JSON can escape even a plain letter."""
        return self._word in data.lower() or b"\\u00" in data

    def is_in(self, value: object) -> bool:
        match value:
            case str():
                return self._text in value.lower() or ("\\" in value and self._is_in_json(value))
            case bytes():
                return self.is_in(value.decode(errors="replace"))
            case Message():
                return any(self.is_in(member) for _, member in value.ListFields())
            case Mapping():
                return any(map(self.is_in, value.items()))
            case Iterable():
                return any(map(self.is_in, value))
        return self._text in str(value)

    def _is_in_json(self, text: str) -> bool:
        try:
            return self.is_in(msgspec.json.decode(text))
        except (msgspec.DecodeError, RecursionError):
            return False

    def among(self, records: Sequence[bytes], kind: type[M]) -> list[M]:
        return list(filter(self.is_in, map(kind.FromString, filter(self.may_be_in, records))))


async def search_page(
    holders: Sequence[Record], found: SearchTextResponse
) -> AsyncIterator[Record]:
    """The holders to search, by id, until the page is full or has taken long. Sets the cursor."""
    deadline = time.monotonic() + PAGE_SECONDS
    for holder in holders:
        yield holder
        is_full = len(found.items) + len(found.rows) >= PAGE_MATCHES
        if (is_full or time.monotonic() > deadline) and holder is not holders[-1]:
            found.next_cursor = holder["id"]
            return
