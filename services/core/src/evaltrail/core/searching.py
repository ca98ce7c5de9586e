"""Filters on users' JSON.

PostgreSQL cannot parse all the JSON that we keep, and one text has many spellings in JSON. So a
query only narrows the records down by plain words, and the exact test happens here.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from evaltrail.core import jsontext
from evaltrail.core.limits import check_text

_decode = msgspec.json.Decoder(float_hook=str).decode


def _values_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _values_in(member)
    else:
        yield value if isinstance(value, str) else jsontext.encode(value)


class Search:
    def __init__(self, text: str, metadata: Mapping[str, str]) -> None:
        check_text("q", text)
        self._text = text.lower()
        self._metadata = dict(metadata)

    def __bool__(self) -> bool:
        return bool(self._text or self._metadata)

    @property
    def patterns(self) -> list[str] | None:
        """For LIKE ALL, on a record's text in lower case. Encoders leave these words unescaped."""
        texts = (self._text, *self._metadata.values())
        words = (max(re.findall("[A-Za-z0-9]+", text), key=len, default="") for text in texts)
        return [f"%{word.lower()}%" for word in words if word] or None

    def finds(self, metadata: str, values: Iterable[str], plain_texts: Iterable[str]) -> bool:
        """`metadata` and the `values` are JSON text."""
        if self._metadata:
            members = jsontext.members(metadata)
            for key, wanted in self._metadata.items():
                if key not in members or jsontext.plain(members[key]) != wanted:
                    return False
        return (
            not self._text
            or any(self._text in text.lower() for text in plain_texts)
            or any(map(self._is_in, filter(None, (*values, metadata))))
        )

    def _is_in(self, written: str) -> bool:
        if "\\" not in written and self._text not in written.lower():
            return False
        try:
            return any(self._text in value.lower() for value in _values_in(_decode(written)))
        except msgspec.ValidationError:  # An integer of thousands of digits.
            return self._text in written.lower()
