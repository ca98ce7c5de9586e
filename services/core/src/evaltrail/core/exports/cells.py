"""JSON values as the cells of a table, and back.

A cell is text, unless it holds a JSON object or array, and an empty cell is absent. Where that
would misread a value, the row's cell in TYPES_COLUMN says so, as in "input=json output=text".
"""

import re
from collections.abc import Mapping

import msgspec

from evaltrail.core import jsontext

TYPES_COLUMN = "evaltrail_types"
# The cell is JSON, whatever it holds.
JSON = "json"
# The cell is text, whatever it holds. An apostrophe before it is no part of it.
TEXT = "text"

# Text, where empty means absent, or a JSON value as it was written.
Cell = str | msgspec.Raw

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NOT_FOR_A_TABLE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_")
_TYPED_COLUMN = re.compile(rf"(\S.*?)=({JSON}|{TEXT})(?: |$)")


def _as_json(text: str) -> Cell:
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return text


def read_cell(text: str, type_: str | None = None) -> Cell:
    if type_ == TEXT:
        return msgspec.Raw(msgspec.json.encode(text.removeprefix("'")))
    return _as_json(text) if type_ == JSON or text[:1] in ("{", "[") else text


def read_types(cell: str) -> dict[str, str]:
    return dict(_TYPED_COLUMN.findall(cell))


def _write_cell(value: str, *, has_formulas: bool) -> tuple[str, str | None]:
    value = value.strip()
    if value[0] != '"':
        return _escaped(value), None if value[0] in "{[" else JSON
    text = jsontext.plain(value)
    if _NOT_FOR_A_TABLE.search(text):
        return _escaped(value), JSON
    if has_formulas and _FORMULA.match(text):
        return f"'{text}", TEXT
    return text, TEXT if not text.strip() or not isinstance(read_cell(text), str) else None


def _escaped(value: str) -> str:
    """JSON's own escapes for what a workbook would read in its own way."""
    if "_x" not in value and value.isascii():
        return value
    return _NOT_FOR_A_TABLE.sub(lambda found: f"\\u{ord(found[0][0]):04x}{found[0][1:]}", value)


def write_cells(record: Mapping[str, str | float], *, has_formulas: bool) -> dict[str, str | float]:
    """`has_formulas` is whether a spreadsheet would run a cell that starts like one."""
    cells, types = dict[str, str | float](), []
    for column, value in record.items():
        if not isinstance(value, str):
            cells[column] = value
        elif value:
            cells[column], type_ = _write_cell(value, has_formulas=has_formulas)
            if type_:
                types.append(f"{column}={type_}")
    if types:
        cells[TYPES_COLUMN] = " ".join(types)
    return cells
