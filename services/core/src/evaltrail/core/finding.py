"""Looking for a text in all that users wrote, whatever its spelling in JSON."""

import json
import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from asyncpg import Record
from google.protobuf.message import Message

from evaltrail.api.v1.erasure_pb2 import SearchTextResponse
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_text

PAGE_SECONDS = 20
PAGE_MATCHES = 10_000
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_ESCAPINGS_MAX = 16

M = TypeVar("M", bound=Message)


def _readings(text: str) -> Iterator[str]:
    """With one more layer of escapes undone in each. The JSON may be cut short, or inside prose."""
    for _ in range(_ESCAPINGS_MAX):
        yield text
        text, count = _ESCAPES.subn(lambda run: json.loads(f'"{run[0]}"'), text)
        if not count:
            return


class Needle:
    def __init__(self, text: str) -> None:
        check_text("text", text)
        if not text.strip():
            raise Invalid('"text" is missing or blank')
        self._text = text.strip().lower()
        self._word = max(re.findall("[a-z0-9]+", self._text), key=len, default="").encode()
        # Protobuf does not keep a number as its digits.
        self.is_number = bool(re.fullmatch(r"-?[\d.]+", self._text))

    def may_be_in(self, data: bytes) -> bool:
        """A quick test on serialized messages. JSON can escape even a plain letter."""
        return self._word in data.lower() or b"\\u00" in data

    def is_in(self, value: object) -> bool:
        match value:
            case str():
                return any(self._text in each.lower() for each in _readings(value))
            case bytes():
                return self.is_in(value.decode(errors="replace"))
            case Message():
                return any(self.is_in(member) for _, member in value.ListFields())
            case Mapping():
                return any(map(self.is_in, value.items()))
            case Iterable():
                return any(map(self.is_in, value))
        return self._text in str(value)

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
