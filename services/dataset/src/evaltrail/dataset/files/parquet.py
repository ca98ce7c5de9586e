"""Parquet's rows. This imports little, since a child process loads it for each file."""

from collections.abc import Iterator
from typing import IO, Any

import msgspec
import pyarrow
import pyarrow.parquet

from evaltrail.core.errors import Invalid
from evaltrail.core.exports.cells import Cell, read_cell
from evaltrail.core.limits import (
    COMMAND_BYTES_MAX,
    FILE_BYTES_MAX,
    RECORD_BYTES_MAX,
    RECORD_TEXT_MAX,
    too_large,
)
from evaltrail.core.rpc.counting import read_varint
from evaltrail.dataset.files.rows import OVERLONG, BadRow, Row, check_row_count

_BATCH_ROWS = 64
_BATCH_BYTES_MAX = 2 * RECORD_TEXT_MAX
_DICTIONARY_PAGE = b"\x15\x04\x15"  # In Thrift: the page's type, and the tag of its size.
_ROW_VALUES_MAX = RECORD_BYTES_MAX // 2  # Each takes a digit and a comma.
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def read_parquet(file: IO[bytes]) -> Iterator[tuple[str, ...] | Row | BadRow]:
    """The columns' names, and then the rows. A row's number stands for its line."""
    try:
        with pyarrow.parquet.ParquetFile(file, page_checksum_verification=True) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if sum(group.total_byte_size for group in groups) > FILE_BYTES_MAX:
                raise too_large("the file, once decompressed,", FILE_BYTES_MAX)
            check_row_count(parquet.metadata.num_rows)
            yield (columns := tuple(parquet.schema_arrow.names))
            yield from _rows(_batches(parquet, file), columns)
    except MemoryError:  # Arrow's is one of its other errors too.
        raise
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise Invalid(f"the Parquet file cannot be read: {error}") from None


def _list_values(parquet: Any, group: Any) -> int:
    in_lists = (
        n for n in range(group.num_columns) if parquet.schema.column(n).max_repetition_level
    )
    return sum(group.column(n).num_values for n in in_lists)


def _repeatable_bytes(file: IO[bytes], column: Any) -> int:
    """The most that one of its values can stand for without taking that room in the file."""
    if "DELTA_BYTE_ARRAY" in column.encodings:
        return int(column.total_uncompressed_size)
    # Only the header of its own page has a dictionary's size.
    start = column.dictionary_page_offset or column.data_page_offset
    file.seek(start)
    header = file.read(16).ljust(16, b"\0")
    return read_varint(header, 3)[0] // 2 if header.startswith(_DICTIONARY_PAGE) else 0


def _batches(parquet: Any, file: IO[bytes]) -> Iterator[Any]:
    """The more that a row may stand for, the fewer are read at a time."""
    size = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        values = _list_values(parquet, group)
        if values > group.num_rows * _ROW_VALUES_MAX:
            raise too_large("a row of this file, once decompressed,", RECORD_BYTES_MAX)
        repeatable = sum(_repeatable_bytes(file, group.column(n)) for n in range(group.num_columns))
        rows = _BATCH_BYTES_MAX // (1 + repeatable + values)
        rows = max(1, min(rows, _BATCH_ROWS))
        for batch in parquet.iter_batches(rows, row_groups=[index], use_threads=False):
            size += batch.nbytes
            if size > COMMAND_BYTES_MAX:
                raise too_large("what this request would store", COMMAND_BYTES_MAX)
            yield batch


def _rows(batches: Iterator[Any], columns: tuple[str, ...]) -> Iterator[Row | BadRow]:
    number = 0
    for batch in batches:
        if batch.num_rows == 1 and batch.nbytes > RECORD_TEXT_MAX:
            number += 1
            yield BadRow(number, OVERLONG)
            continue
        values = (column.to_pylist(maps_as_pydicts="strict") for column in batch.columns)
        for row in zip(*values, strict=True):
            number += 1
            try:
                cells = list(map(_cell, row))
            except TypeError as error:
                yield BadRow(number, f"the row cannot be written as JSON: {error}")
            else:
                if any(cells):
                    yield number, columns, cells


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return read_cell(value)
    written = _encode(value)
    return (
        "" if written == b"null" else msgspec.Raw(written)
    )  # NaN too: it is how pandas says none.
