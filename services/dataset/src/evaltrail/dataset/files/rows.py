"""What every reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Raw

# Text, where empty means absent, or a JSON value as it was written.
Cell = str | Raw
# The line where a row starts, its column names, and as many cells.
Row = tuple[int, tuple[str, ...], Sequence[Cell]]
# How many of these names are known columns, or 0 if they could not be the header.
HeaderScore = Callable[[Sequence[str]], int]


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
