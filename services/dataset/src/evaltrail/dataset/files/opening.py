"""From an uploaded file to a table, whatever its format."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from evaltrail.api.v1.dataset_pb2 import ImportOptions
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, too_large
from evaltrail.dataset.files.confined import open_parquet
from evaltrail.dataset.files.rows import HeaderScore, Table
from evaltrail.dataset.files.text import open_text

_GZIP, _ZIP, _PARQUET, _OLD_OFFICE = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"


@contextmanager
def open_table(file: IO[bytes], given: ImportOptions, score: HeaderScore) -> Iterator[Table]:
    """The rows are read as they are asked for, so a fault of the whole file may surface late."""
    options = ImportOptions(header=True)
    options.MergeFrom(given)
    with ExitStack() as opened:
        if _starts_with(file, _GZIP):
            file = _gunzip(file, opened.enter_context(tempfile.TemporaryFile()))
        if _starts_with(file, _OLD_OFFICE):
            raise Invalid("this is an old .xls workbook, or one with a password; save it as .xlsx")
        if _starts_with(file, _ZIP):
            # Its library is large, and most imports do not need it.
            from evaltrail.dataset.files.workbooks import open_workbook

            yield opened.enter_context(open_workbook(file, options, score))
        elif _starts_with(file, _PARQUET):
            yield opened.enter_context(open_parquet(file))
        else:
            yield opened.enter_context(open_text(file, options, score))


def _starts_with(file: IO[bytes], signature: bytes) -> bool:
    file.seek(0)
    start = file.read(len(signature))
    file.seek(0)
    return start == signature


def _gunzip(packed: IO[bytes], plain: IO[bytes]) -> IO[bytes]:
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
            while data := stream.read(MEGABYTE):
                if plain.tell() + plain.write(data) > FILE_BYTES_MAX:
                    raise too_large("the file, once decompressed,", FILE_BYTES_MAX)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid(f"the gzip file is damaged: {error}") from None
    return plain
