"""What every reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evaltrail.core.errors import TooLarge
from evaltrail.core.exports.cells import Cell
from evaltrail.core.limits import MEGABYTE, RECORD_TEXT_MAX

ROWS_MAX = 5_000_000
OVERLONG = f"the row is over {RECORD_TEXT_MAX // MEGABYTE} MB"

# The line where a row starts, its column names, and as many cells.
Row = tuple[int, tuple[str, ...], Sequence[Cell]]
# Each call starts again at the first line.
Lines = Callable[[], Iterator[str]]
# How many of these names are known columns, or 0 if they could not be the header.
HeaderScore = Callable[[Sequence[str]], int]


def check_row_count(count: int) -> None:
    if count > ROWS_MAX:
        raise TooLarge(f"the file has more rows than the limit of {ROWS_MAX:,}")


class Overlong(str):
    """The two ends of a line that is too long to be a row."""


class BadRow(NamedTuple):
    line: int
    message: str


@dataclass
class Table:
    format: str
    rows: Iterator[Row | BadRow]
    # None where each row names its own.
    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    sheet: str | None = None
