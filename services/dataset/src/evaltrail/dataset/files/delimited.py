"""CSV and TSV."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE, RECORD_BYTES_MAX
from evaltrail.dataset.files.grids import (
    COLUMNS_MAX,
    TOP_ROWS,
    Line,
    find_header,
    read_grid,
    with_content,
)
from evaltrail.dataset.files.rows import OVERLONG, BadRow, HeaderScore, Overlong, Table

DELIMITERS = (",", "\t", ";", "|")
# For a file of one column, where every delimiter is text.
_NO_DELIMITER = "\ud800"
_SAMPLE_LINES = 500
_REREAD_CHARACTERS_MAX = 64 * MEGABYTE
_MARKDOWN_RULE = re.compile(r"\|?(?: *:?-{3,}:? *\|)+(?: *:?-{3,}:?)?\s*")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')

csv.field_size_limit(RECORD_BYTES_MAX)


class _Dialect(NamedTuple):
    delimiter: str
    padded: bool = False  # A space follows each delimiter.


def read_delimited(
    text: Iterator[str], delimiter: str, score: HeaderScore, has_header: bool
) -> Table:
    sample = list(islice(text, _SAMPLE_LINES))
    if hint := _EXCEL_HINT.fullmatch(sample[0] if sample else ""):
        sample[0], delimiter = "\n", delimiter or hint[1]
    candidates = [_checked(delimiter)] if delimiter else DELIMITERS
    dialect = _choose(sample, candidates, score if has_header else lambda _names: 0)
    lines = _lines(sample, text, dialect)
    if dialect.delimiter == "|" and any(map(_MARKDOWN_RULE.fullmatch, sample)):
        lines = _without_markdown(lines)
    table = read_grid("csv", lines, score, has_header)
    table.delimiter = None if dialect.delimiter == _NO_DELIMITER else dialect.delimiter
    return table


def _without_markdown(lines: Iterable[Line | BadRow]) -> Iterator[Line | BadRow]:
    for line in lines:
        if isinstance(line, BadRow):
            yield line
        elif not _MARKDOWN_RULE.fullmatch("|".join(line[1])):
            yield line[0], [cell.strip() for cell in line[1]]


def _checked(delimiter: str) -> str:
    delimiter = "\t" if delimiter.lower() in ("tab", "\\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise Invalid('"delimiter" must be "tab" or one character, and not a quote or a line break')
    return delimiter


def _choose(sample: list[str], candidates: Iterable[str], score: HeaderScore) -> _Dialect:
    """The delimiter that reveals a header, else the one that splits the rows most evenly."""
    tops = {
        delimiter: list(islice(with_content(_lines(sample, (), _Dialect(delimiter))), TOP_ROWS))
        for delimiter in candidates
    }
    headers = [
        (header, delimiter)
        for delimiter, top in tops.items()
        if (header := find_header(top, score))
    ]
    if headers:
        header, delimiter = max(headers, key=lambda h: (h[0].score, -h[0].line, len(h[0].names)))
        if len(header.names) == 1 and len(tops) > 1:
            return _Dialect(_NO_DELIMITER)
        later_names = [name for name in header.names[1:] if name]
        return _Dialect(delimiter, bool(later_names) and all(n[0] == " " for n in later_names))

    def evenness(delimiter: str) -> tuple[int, bool]:
        widths = Counter(len(line[1]) for line in tops[delimiter] if not isinstance(line, BadRow))
        width, rows = widths.most_common(1)[0] if widths else (1, 0)
        return (rows if width > 1 else 0), delimiter == "\t"  # Sentences rarely hold tabs.

    best = max(tops, key=evenness)
    return _Dialect(best if evenness(best)[0] or len(tops) == 1 else _NO_DELIMITER)


def _lines(sample: list[str], rest: Iterable[str], dialect: _Dialect) -> Iterator[Line | BadRow]:
    """After a broken row it goes on from that row's second line, so a stray quote swallows none."""
    again, unread = deque(sample), iter(rest)
    taken: list[str] = []

    def take() -> Iterator[str]:
        while line := again.popleft() if again else next(unread, ""):
            taken.append(line)
            if type(line) is Overlong:
                raise csv.Error(OVERLONG)
            yield line

    number, reread = 1, 0
    while True:
        reader = csv.reader(
            take(), delimiter=dialect.delimiter, skipinitialspace=dialect.padded, strict=True
        )
        try:
            for cells in reader:
                if len(cells) > COLUMNS_MAX:  # It only matters whether the rest is blank.
                    cells[COLUMNS_MAX:] = ["".join(cells[COLUMNS_MAX:])]
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            problem = _explain(str(error))
            # Such files are often written with no quoting, and a sentence may start with a quote.
            is_plain = (
                len(taken) == 1
                and "expected after" in str(error)
                and dialect.delimiter in ("\t", _NO_DELIMITER)
            )
        reread += sum(map(len, taken[1:]))
        if reread > _REREAD_CHARACTERS_MAX:
            raise Invalid(f"line {number}: {problem}; there are too many such rows to go on")
        yield (
            (number, taken[0].rstrip("\r\n").split(dialect.delimiter))
            if is_plain
            else BadRow(number, problem)
        )
        again.extendleft(reversed(taken[1:]))
        number += 1
        taken.clear()


def _explain(error: str) -> str:
    if error == OVERLONG:
        return error
    if "field limit" in error:
        return f"a cell is over {RECORD_BYTES_MAX // MEGABYTE} MB, or its quote is never closed"
    if "end of data" in error:
        return "a quote is opened and never closed"
    return 'a quoted cell does not end at its closing quote; write a quote inside a cell as ""'
