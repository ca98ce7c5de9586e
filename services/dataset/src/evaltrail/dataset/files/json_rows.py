"""JSON Lines, an array of objects, or an object that holds one such array."""

import io
import re
from collections.abc import Iterator
from itertools import count, islice

import msgspec
from msgspec import Raw

from evaltrail.core.errors import Invalid, TooLarge
from evaltrail.core.jsontext import too_deep
from evaltrail.core.limits import RECORD_TEXT_MAX
from evaltrail.dataset.files.grids import COLUMNS_MAX
from evaltrail.dataset.files.rows import (
    OVERLONG,
    ROWS_MAX,
    BadRow,
    HeaderScore,
    Lines,
    Overlong,
    Row,
    Table,
    check_row_count,
)

_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_NOT_JSON = re.compile(r"[:\[,] ?(?:NaN|-?Infinity)|\\ud[89ab]..(?!\\ud)")
_OBJECTS = re.compile(rb"\[\s*\{")
_PROBED_LINES = 20
_MEMBER_BYTES_MIN = len('"":0,')


def read_json(lines: Lines, pieces: Lines, score: HeaderScore) -> Table:
    """`pieces` leaves nothing out of a long line, which may be the whole document."""
    top = list(islice((line for line in lines() if not line.isspace()), _PROBED_LINES))
    if not top:
        raise Invalid("the file is empty")
    if _is_json_lines(top):
        rows = (_row(number, line) for number, line in enumerate(lines(), 1) if not line.isspace())
        return Table("jsonl", rows)
    text = io.BytesIO()
    text.writelines(map(str.encode, pieces()))
    document = text.getvalue()
    return Table("json", _located(document, _elements(document, score)))


def _is_json_lines(top: list[str]) -> bool:
    """Whether there are several lines, mostly whole objects, and no array around them."""
    if len(top) == 1 or top[0].lstrip()[0] == "[" or top[-1].lstrip()[0] == "]":
        return False
    whole = [line.strip()[0] + line.strip()[-1] == "{}" for line in top]
    return whole[0] or (sum(whole) * 2 >= len(top) and top[0].strip() != "{")


class _Name:
    """Stands for every name, so that an object's members are counted and not kept."""


def _members(written: str | Raw, what: str = "the row") -> dict[str, Raw]:
    if len(written) > COLUMNS_MAX * _MEMBER_BYTES_MIN:
        counter, name = count(1), _Name()

        def counted(_type: type, _text: object) -> _Name:
            if next(counter) > COLUMNS_MAX:
                raise TooLarge(f"{what} has more columns than the limit of {COLUMNS_MAX:,}")
            return name

        msgspec.json.decode(written, type=dict[_Name, Raw], dec_hook=counted)
    return _decode_object(written)


def _row(line: int, written: str | Raw) -> Row | BadRow:
    if type(written) is Overlong or len(written) > RECORD_TEXT_MAX:
        return BadRow(line, OVERLONG)
    try:
        members = _members(written)
    except TooLarge as error:
        return BadRow(line, str(error))
    except msgspec.ValidationError:
        return BadRow(line, "the row is not a JSON object")
    except msgspec.DecodeError as error:
        return BadRow(line, f"the row is not valid JSON: {error}{_hint(written)}")
    except RecursionError:
        return BadRow(line, str(too_deep("the row")))
    return line, tuple(members), list(members.values())


def _hint(written: str | Raw) -> str:
    """For what Python's json module writes, though JSON does not allow it."""
    if isinstance(written, str) and (found := _NOT_JSON.search(written)):
        return f". JSON cannot hold {found[0].strip(' :[,')}"
    return ""


def _elements(document: bytes, score: HeaderScore) -> list[Raw]:
    try:
        whole = msgspec.json.decode(document, type=Raw)
    except msgspec.DecodeError as error:
        raise Invalid(_explain(document, str(error))) from None
    except RecursionError:
        raise too_deep("the file") from None
    if _opens(whole, b"["):
        return _rows_in(whole, document)
    if not _opens(whole, b"{"):
        raise Invalid("the file holds one JSON value, where objects were expected")
    members = _members(whole, "the file's one object")
    if members and all(_opens(value, b'{"0":') for value in members.values()):
        raise Invalid('the file has an object for each column; in pandas, use orient="records"')
    tables = {name: value for name, value in members.items() if _OBJECTS.match(memoryview(value))}
    if score(list(members)) or not tables:
        return [whole]
    if len(tables) > 1:
        raise Invalid(f"the file holds several arrays of objects ({', '.join(tables)}); keep one")
    return _rows_in(next(iter(tables.values())), document)


def _rows_in(array: Raw, document: bytes) -> list[Raw]:
    if document.count(b",") >= ROWS_MAX:
        counter = count(1)

        class Counted(msgspec.Struct, gc=False):
            def __post_init__(self) -> None:
                check_row_count(next(counter))

        try:
            msgspec.json.decode(array, type=list[Counted])
        except msgspec.ValidationError as error:
            raise Invalid(f"each row of so large an array must be an object: {error}") from None
    return _decode_array(array)


def _opens(value: Raw, bracket: bytes) -> bool:
    return memoryview(value)[: len(bracket)] == bracket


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
