"""Text files: whether they hold JSON or a delimited table."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import PurePath
from typing import IO, TextIO

from evaltrail.api.v1.dataset_pb2 import ImportOptions
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE, RECORD_TEXT_MAX
from evaltrail.dataset.files.delimited import read_delimited
from evaltrail.dataset.files.encodings import encoding_of
from evaltrail.dataset.files.grids import TOP_ROWS
from evaltrail.dataset.files.json_rows import read_json
from evaltrail.dataset.files.rows import (
    ROWS_MAX,
    HeaderScore,
    Lines,
    Overlong,
    Table,
    check_row_count,
)

_DELIMITED_ENDINGS = {".csv", ".tsv", ".tab"}
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}
_END_CHARACTERS = 1000
_FENCE = re.compile(r"```\w*\s*")


@contextmanager
def open_text(file: IO[bytes], options: ImportOptions, score: HeaderScore) -> Iterator[Table]:
    encoding = options.encoding or encoding_of(file)
    try:
        # Those who name UTF-8 mean it with or without a byte-order mark.
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(file, codec, newline="")
    except (LookupError, ValueError):
        raise Invalid(f'"{encoding}" is not a known text encoding') from None
    lines = partial(_unfenced, _lines, text)

    def read() -> Table:
        if _is_json(lines, options):
            return read_json(lines, partial(_unfenced, _pieces, text), score)
        return read_delimited(lines(), options.delimiter, score, options.header)

    with text:
        try:
            may_have_too_many = _line_breaks(file) > ROWS_MAX
            table = read()
            if may_have_too_many and table.format != "json":
                _count_rows(lines(), table)
                table = read()
            table.encoding = encoding
            yield table
        except UnicodeError:
            raise Invalid(
                f'{_unreadable_place(text)} is not {encoding} text; mend it, or set "encoding"',
                reason="UNCLEAR_ENCODING",
            ) from None


def _unreadable_place(text: io.TextIOWrapper) -> str:
    text.seek(0)
    with suppress(UnicodeError):
        text.reconfigure(errors="replace")
        for number, line in enumerate(_lines(text), 1):
            if "\ufffd" in line:
                return f"line {number}"
    return "the file"


def _line_breaks(file: IO[bytes]) -> int:
    file.seek(0)
    blocks = iter(partial(file.read, MEGABYTE), b"")
    return sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks)


def _count_rows(lines: Iterator[str], table: Table) -> None:
    """So that the refusal need not wait until millions of rows have been made into items."""
    filled: Iterator[bool] = (not line.isspace() for line in lines)
    if table.format == "csv":
        filled = map(any, csv.reader(lines, delimiter=table.delimiter or "\x1f"))
    with suppress(csv.Error):  # The rows are counted again as they are read.
        check_row_count(sum(islice(filter(None, filled), ROWS_MAX + TOP_ROWS + 1)) - TOP_ROWS)


def _lines(text: TextIO) -> Iterator[str]:
    for line in _pieces(text):
        if len(line) < RECORD_TEXT_MAX:
            yield line
            continue
        start = line[:_END_CHARACTERS]
        while line[-1] not in "\r\n" and (more := text.readline(MEGABYTE)):
            line = line[-_END_CHARACTERS:] + more
        yield Overlong(start + line[-_END_CHARACTERS:])


def _pieces(text: TextIO) -> Iterator[str]:
    """The lines, and a very long one in pieces."""
    text.seek(0)
    return iter(partial(text.readline, RECORD_TEXT_MAX), "")


def _unfenced(read: Callable[[TextIO], Iterator[str]], text: TextIO) -> Iterator[str]:
    """The lines, without the code fence that a chat assistant puts around a file."""
    lines = read(text)
    return _inside_fence(lines) if _FENCE.fullmatch(next(lines, "")) else read(text)


def _inside_fence(lines: Iterator[str]) -> Iterator[str]:
    yield "\n"
    held = None  # A fence and the blank lines after it, which may be the end.
    for line in lines:
        if held and not line.isspace():
            held.seek(0)
            yield from held
            held = None
        if not held and line.strip() == "```":
            held = io.StringIO(newline="")
        if held:
            held.write(line)
        else:
            yield line


def _is_json(lines: Lines, options: ImportOptions) -> bool:
    endings = {ending.lower() for ending in PurePath(options.file_name).suffixes[-2:]}
    if options.delimiter or endings & _DELIMITED_ENDINGS:
        return False
    first = next((line for line in lines() if not line.isspace()), "")
    return bool(endings & _JSON_ENDINGS) or first.lstrip()[:1] in ("{", "[")
