"""Text files: whether they hold JSON or a delimited table."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import PurePath
from typing import IO, TextIO

from evaltrail.api.v1.dataset_pb2 import ImportOptions
from evaltrail.core.errors import Invalid
from evaltrail.dataset.files.delimited import read_delimited
from evaltrail.dataset.files.encodings import encoding_of
from evaltrail.dataset.files.json_rows import read_json
from evaltrail.dataset.files.rows import HeaderScore, Lines, Table

_DELIMITED_ENDINGS = {".csv", ".tsv", ".tab"}
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}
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
    lines = partial(_unfenced, text)
    with text:
        try:
            if _is_json(lines, options):
                table = read_json(lines, score)
            else:
                table = read_delimited(lines(), options.delimiter, score, options.header)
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
        for number, line in enumerate(text, 1):
            if "\ufffd" in line:
                return f"line {number}"
    return "the file"


def _unfenced(text: TextIO) -> Iterator[str]:
    """The lines, without the code fence that a chat assistant puts around a file."""
    text.seek(0)
    lines = iter(text.readline, "")
    is_fenced = bool(_FENCE.fullmatch(text.readline()))
    text.seek(0)
    if not is_fenced:
        return lines
    kept = ["\n", *list(lines)[1:]]
    while kept and kept[-1].isspace():
        kept.pop()
    return iter(kept[:-1] if kept and kept[-1].strip() == "```" else kept)


def _is_json(lines: Lines, options: ImportOptions) -> bool:
    endings = {ending.lower() for ending in PurePath(options.file_name).suffixes[-2:]}
    if options.delimiter or endings & _DELIMITED_ENDINGS:
        return False
    first = next((line for line in lines() if not line.isspace()), "")
    return bool(endings & _JSON_ENDINGS) or first.lstrip()[:1] in ("{", "[")
