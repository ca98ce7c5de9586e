"""Streams records as JSON Lines, CSV or a workbook, in bounded memory."""

import asyncio
import csv
import io
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec

from evaltrail.api.v1 import common_pb2 as api
from evaltrail.core.errors import Invalid, TooLarge
from evaltrail.core.exports.cells import TYPES_COLUMN, write_cells
from evaltrail.core.limits import MEGABYTE

# A record's values by column: JSON text, where empty is absent, or a number to calculate with.
Batches = AsyncIterable[Sequence[Mapping[str, str | float]]]
Cells = dict[str, str | float]

PART_BYTES = MEGABYTE
SHEET_ROWS_MAX = 1_048_575
COLUMNS_MAX = 16_384
CELL_CHARACTERS_MAX = 32_767
_ENDINGS_AND_TYPES = {
    api.EXPORT_FORMAT_JSONL: ("jsonl", "application/x-ndjson"),
    api.EXPORT_FORMAT_CSV: ("csv", "text/csv; charset=utf-8"),
    api.EXPORT_FORMAT_XLSX: (
        "xlsx",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ),
}
_encode_lines = msgspec.json.Encoder().encode_lines


async def export(
    name: str, format_: api.ExportFormat.ValueType, columns: Sequence[str], batches: Batches
) -> AsyncIterator[api.FilePart]:
    """A table always has `columns`, and then the others that records have."""
    format_ = format_ or api.EXPORT_FORMAT_JSONL
    if format_ not in _ENDINGS_AND_TYPES:
        raise Invalid('"format" must be jsonl, csv or xlsx')
    ending, content_type = _ENDINGS_AND_TYPES[format_]
    pieces = _lines(batches) if ending == "jsonl" else _table(columns, batches, ending)
    part = api.FilePart(name=f"{name}.{ending}", content_type=content_type)
    async for piece in pieces:
        for start in range(0, len(piece), PART_BYTES):
            part.data = piece[start : start + PART_BYTES]
            yield part
            part = api.FilePart()
    if part.name:  # The file is empty.
        yield part


def _on_one_line(value: str | float) -> msgspec.Raw | float:
    if not isinstance(value, str):
        return value
    has_break = "\n" in value or "\r" in value
    return msgspec.Raw(msgspec.json.format(value, indent=-1) if has_break else value)


async def _lines(batches: Batches) -> AsyncIterator[bytes]:
    async for batch in batches:
        yield _encode_lines(
            {name: _on_one_line(value) for name, value in record.items() if value != ""}
            for record in batch
        )


class _Draft:
    """A table's cells, waiting on disk until the last row has settled the header."""

    def __init__(self, file: IO[bytes], columns: Sequence[str], *, has_formulas: bool) -> None:
        self._file = file
        self._has_formulas = has_formulas
        self._sizes: list[int] = []
        self._columns = dict.fromkeys(columns)
        self.is_ascii = True

    @property
    def header(self) -> list[str]:
        return sorted(self._columns, key=TYPES_COLUMN.__eq__)

    def add(self, batch: Sequence[Mapping[str, str | float]]) -> None:
        rows = [write_cells(record, has_formulas=self._has_formulas) for record in batch]
        for row in rows:
            self._columns.update(row)
        if len(self._columns) > COLUMNS_MAX:
            raise TooLarge(f"a table holds {COLUMNS_MAX:,} columns; export as jsonl")
        data = msgspec.json.encode(rows)
        self.is_ascii &= data.isascii()
        self._sizes.append(self._file.write(data))

    def batches(self) -> Iterator[list[Cells]]:
        self._file.seek(0)
        return (msgspec.json.decode(self._file.read(size)) for size in self._sizes)


async def _table(columns: Sequence[str], batches: Batches, ending: str) -> AsyncIterator[bytes]:
    with tempfile.TemporaryFile() as file:
        draft = _Draft(file, columns, has_formulas=ending == "csv")
        async for batch in batches:
            draft.add(batch)
        pieces = _csv(draft) if ending == "csv" else _workbook(draft)
        while piece := await asyncio.to_thread(next, pieces, b""):
            yield piece


def _csv(draft: _Draft) -> Iterator[bytes]:
    def text_of(rows: Iterable[Iterable[object]]) -> str:
        text = io.StringIO()
        # With every cell quoted, a spreadsheet that splits at semicolons finds no formula in one.
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
        return text.getvalue()

    header = draft.header
    # Without a byte-order mark, Excel reads UTF-8 as a legacy encoding.
    yield text_of([header]).encode("ascii" if draft.is_ascii else "utf-8-sig")
    for rows in filter(None, draft.batches()):
        yield text_of(map(row.get, header) for row in rows).encode()


def _workbook(draft: _Draft) -> Iterator[bytes]:
    import xlsxwriter

    header = draft.header
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.xlsx")
        settings = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with xlsxwriter.Workbook(path, settings) as workbook:
            sheet = workbook.add_worksheet()
            sheet.freeze_panes(1, 0)
            as_text = workbook.add_format({"num_format": "@"})  # Excel keeps "007" through an edit.
            sheet.set_column(0, len(header) - 1, 30)
            sheet.write_row(0, 0, header, workbook.add_format({"bold": True}))
            rows = (row for batch in draft.batches() for row in batch)
            for number, row in enumerate(rows, 1):
                _check_fits(number, row)
                for index, column in enumerate(header):
                    if isinstance(value := row.get(column), str):
                        sheet.write_string(number, index, value, as_text)
                    elif value is not None:
                        sheet.write_number(number, index, value)
        with path.open("rb") as file:
            yield from iter(lambda: file.read(PART_BYTES), b"")


def _check_fits(number: int, row: Cells) -> None:
    if number > SHEET_ROWS_MAX:
        raise TooLarge(f"a sheet holds {SHEET_ROWS_MAX:,} rows; export as csv or jsonl")
    for column, text in row.items():
        if isinstance(text, str) and len(text) > CELL_CHARACTERS_MAX:
            raise TooLarge(
                f'"{column}" of "{row["id"]}" is longer than the {CELL_CHARACTERS_MAX:,} characters'
                " that Excel holds in a cell; export as csv or jsonl"
            )
