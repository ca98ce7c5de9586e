"""What CSV files and spreadsheets share: a header somewhere near the top, and cells of text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from evaltrail.core.errors import Invalid
from evaltrail.core.exports.cells import TYPES_COLUMN, read_cell, read_types
from evaltrail.dataset.files.rows import BadRow, HeaderScore, Row, Table

Line = tuple[int, list[str]]

# How many rows with content may stand above the header, and how many columns a file may have.
TOP_ROWS = 30
COLUMNS_MAX = 16_384
_TITLE_ROWS_OVER_ONE_COLUMN = 2


class Header(NamedTuple):
    score: int
    line: int
    names: list[str]


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def with_content(lines: Iterable[Line | BadRow]) -> Iterator[Line | BadRow]:
    for line in lines:
        if isinstance(line, BadRow) or any(map(str.strip, line[1])):
            yield line


def find_header(top: Sequence[Line | BadRow], score: HeaderScore) -> Header | None:
    """The first of the rows that name the most known columns."""
    lines = [line for line in top if not isinstance(line, BadRow)]
    best = None
    for index, (number, cells) in enumerate(lines):
        known = score(cells)
        if known == 1 and index:
            # One known name may be a value that reads "input", unless only a title stands above.
            widest_above = max(_filled(above) for _, above in lines[:index])
            is_narrow = widest_above == 1 and index <= _TITLE_ROWS_OVER_ONE_COLUMN
            known = int(widest_above < _filled(cells) or is_narrow)
        if known > (best.score if best else 0):
            best = Header(known, number, cells)
    return best


def read_grid(
    format_: str, lines: Iterable[Line | BadRow], score: HeaderScore, has_header: bool
) -> Table:
    rest = with_content(lines)
    top = list(islice(rest, TOP_ROWS))
    readable = [line for line in top if not isinstance(line, BadRow)]
    if not readable:
        raise Invalid(f"line {top[0][0]}: {top[0][1]}" if top else "the file is empty")
    if not has_header:
        widths = Counter(len(cells) for _, cells in readable)
        columns = _names([""] * widths.most_common(1)[0][0])
        return Table(format_, _rows(chain(top, rest), columns, []), columns)
    # With no known name, the widest row gives the best account of the columns that were found.
    header = find_header(top, score) or Header(0, *max(readable, key=lambda row: _filled(row[1])))
    named = max(index for index, name in enumerate(header.names, 1) if name.strip())
    columns = _names(header.names[:named])
    below = chain((line for line in top if line[0] > header.line), rest)
    return Table(format_, _rows(below, columns, header.names), columns, header_line=header.line)


def _names(header: Sequence[str]) -> tuple[str, ...]:
    """A column with no name is named by its number."""
    if len(header) > COLUMNS_MAX:
        raise Invalid(f"the file has more columns than the limit of {COLUMNS_MAX:,}")
    return tuple(name.strip() or str(number) for number, name in enumerate(header, 1))


def _rows(
    lines: Iterable[Line | BadRow], columns: tuple[str, ...], header: list[str]
) -> Iterator[Row | BadRow]:
    width = len(columns)
    types_at = columns.index(TYPES_COLUMN) if TYPES_COLUMN in columns else None
    for line in lines:
        if isinstance(line, BadRow):
            yield line
            continue
        number, cells = line
        if cells == header and width > 1:  # Files that were joined repeat it.
            continue
        if len(cells) != width:
            if _filled(cells[width:]):
                yield BadRow(
                    number,
                    f"the row has {len(cells)} cells for {width} columns;"
                    " name the others, or quote text that holds the delimiter",
                )
                continue
            cells = (cells + [""] * width)[:width]
        if types_at and cells[types_at]:
            types = read_types(cells[types_at])
            yield number, columns, list(map(read_cell, cells, map(types.get, columns)))
        else:
            yield number, columns, [read_cell(c) if c[:1] in "{[" else c for c in cells]
