"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec
import pyarrow
import pyarrow.parquet

from evaltrail.core.errors import Invalid
from evaltrail.core.exports.cells import Cell, read_cell
from evaltrail.core.limits import FILE_BYTES_MAX, too_large
from evaltrail.dataset.files.rows import BadRow, Row, Table

# Few, since a small dictionary of large values can stand for a great deal.
_BATCH_ROWS = 64
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


@contextmanager
def open_parquet(file: IO[bytes]) -> Iterator[Table]:
    """A row's number stands for its line."""
    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if sum(group.total_byte_size for group in groups) > FILE_BYTES_MAX:
                raise too_large("the file, once decompressed,", FILE_BYTES_MAX)
            columns = tuple(parquet.schema_arrow.names)
            yield Table("parquet", _rows(parquet, columns), columns)
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise Invalid(f"the Parquet file cannot be read: {error}") from None


def _rows(parquet: Any, columns: tuple[str, ...]) -> Iterator[Row | BadRow]:
    number = 0
    for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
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
