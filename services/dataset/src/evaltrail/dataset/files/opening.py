"""From an uploaded file to a table, whatever its format."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import BinaryIO

import chardet

from evaltrail.api.v1.dataset_pb2 import ImportOptions
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import FILE_BYTES_MAX
from evaltrail.dataset.files.delimited import read_delimited
from evaltrail.dataset.files.json_rows import first_character, read_json
from evaltrail.dataset.files.rows import HeaderScore, Table

_DELIMITED_ENDINGS = {".csv", ".tsv", ".tab"}
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}
# Ordinary ASCII text can pass for these.
_LOOKALIKE_ENCODINGS = ("utf-7", "hz")


@contextmanager
def open_table(file: BinaryIO, options: ImportOptions, score: HeaderScore) -> Iterator[Table]:
    """The rows are read as they are asked for, so a fault of the whole file may surface late."""
    has_header = options.header or not options.HasField("header")
    endings = {ending.lower() for ending in PurePath(options.file_name).suffixes[-2:]}
    encoding = options.encoding or _detect_encoding(file)
    file.seek(0)
    try:
        # Those who name UTF-8 mean it with or without a byte-order mark.
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(file, codec, newline="")
    except (LookupError, ValueError):
        raise Invalid(f'"{encoding}" is not a known text encoding') from None
    try:
        with text:
            is_delimited = options.delimiter or endings & _DELIMITED_ENDINGS
            if not is_delimited and (
                endings & _JSON_ENDINGS or first_character(text) in ("{", "[")
            ):
                table = read_json(text, score)
            else:
                table = read_delimited(text, options.delimiter, score, has_header)
            table.encoding = encoding
            yield table
    except UnicodeError as error:
        raise Invalid(f'the file is not {encoding} text ({error}); set "encoding"') from None


def _detect_encoding(file: BinaryIO) -> str:
    file.seek(0)
    detected = chardet.detect(
        file.read(),
        max_bytes=FILE_BYTES_MAX,
        prefer_superset=False,
        exclude_encodings=_LOOKALIKE_ENCODINGS,
    )
    if detected["encoding"] is None:
        raise Invalid('the file does not look like text; if it is, set "encoding"')
    return detected["encoding"]
