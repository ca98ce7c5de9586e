"""JSON Lines, an array of objects, or an object that holds one such array."""

from collections.abc import Iterator
from itertools import islice
from typing import TextIO

import msgspec
from msgspec import Raw

from evaltrail.core.errors import Invalid
from evaltrail.core.jsontext import too_deep
from evaltrail.dataset.files.rows import BadRow, HeaderScore, Row, Table

_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_PROBED_LINES = 20


def read_json(text: TextIO, score: HeaderScore) -> Table:
    is_lines = _is_json_lines(text)
    text.seek(0)
    if is_lines:
        rows = (_row(number, line) for number, line in enumerate(text, 1) if not line.isspace())
        return Table("jsonl", rows)
    document = b"".join(part.encode() for part in iter(lambda: text.read(1 << 20), ""))
    return Table("json", _located(document, _elements(document, score)))


def _is_json_lines(text: TextIO) -> bool:
    """Whether there are several lines, with whole objects among them and no array around them."""
    if first_character(text) == "[":
        return False
    lines = list(islice((line for line in text if not line.isspace()), _PROBED_LINES))
    whole = [not isinstance(_row(0, line), BadRow) and line[0] == "{" for line in lines]
    return len(lines) > 1 and (whole[0] or sum(whole) * 2 >= len(lines)) and lines[-1][0] != "]"


def first_character(text: TextIO) -> str:
    first = text.read(4096).lstrip()[:1]
    text.seek(0)
    return first


def _row(line: int, written: str | Raw) -> Row | BadRow:
    try:
        members = _decode_object(written)
    except msgspec.ValidationError:
        return BadRow(line, "the row is not a JSON object")
    except msgspec.DecodeError as error:
        return BadRow(line, f"the row is not valid JSON: {error}")
    except RecursionError:
        return BadRow(line, str(too_deep("the row")))
    return line, tuple(members), list(members.values())


def _elements(document: bytes, score: HeaderScore) -> list[Raw]:
    try:
        whole = msgspec.json.decode(document, type=Raw)
    except msgspec.DecodeError as error:
        raise Invalid(_explain(document, str(error))) from None
    except RecursionError:
        raise too_deep("the file") from None
    if _opens(whole, b"["):
        return _decode_array(whole)
    if not _opens(whole, b"{"):
        raise Invalid("the file holds one JSON value, where objects were expected")
    members = _decode_object(whole)
    arrays = {name: _decode_array(value) for name, value in members.items() if _opens(value, b"[")}
    tables = {name: rows for name, rows in arrays.items() if rows and _opens(rows[0], b"{")}
    if score(list(members)) or not tables:
        return [whole]
    if len(tables) > 1:
        raise Invalid(f"the file holds several arrays of objects ({', '.join(tables)}); keep one")
    return next(iter(tables.values()))


def _opens(value: Raw, bracket: bytes) -> bool:
    return memoryview(value)[:1] == bracket


def _explain(document: bytes, error: str) -> str:
    problem, _, offset = error.partition(" (byte ")
    line = document.count(b"\n", 0, int(offset[:-1]) if offset else len(document.rstrip())) + 1
    return f"line {line}: the file is not valid JSON ({problem})"


def _located(document: bytes, elements: list[Raw]) -> Iterator[Row | BadRow]:
    line, counted_to, searched_to = 1, 0, 0
    for element in elements:
        start = document.index(element, searched_to)
        line += document.count(b"\n", counted_to, start)
        counted_to, searched_to = start, start + len(element)
        yield _row(line, element)
