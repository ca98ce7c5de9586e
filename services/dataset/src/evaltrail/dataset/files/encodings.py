"""A file's encoding, or a refusal where a guess could garble its text without a word."""

import re
from typing import IO

import chardet

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE

# Ordinary ASCII text can pass for these.
_LOOKALIKES = ("utf-7", "hz")
# On some thirty short files in many languages, every wrong guess scored below this.
_CONFIDENCE_MIN = 0.12
_BLOCK_BYTES = MEGABYTE
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def encoding_of(file: IO[bytes]) -> str:
    lines_before, block = _telling_block(file)
    guess = chardet.detect(
        block,
        max_bytes=_BLOCK_BYTES + _BLOCK_BYTES // 2,
        prefer_superset=False,
        exclude_encodings=_LOOKALIKES,
    )
    encoding = guess["encoding"]
    if encoding is None:
        raise Invalid('the file does not look like text; if it is, set "encoding"')
    first = _NOT_ASCII.search(block)
    if not first or encoding.lower().startswith("utf"):
        return encoding
    if _is_mostly_utf8(block):
        return "utf-8"  # Its reader names the line that is not. Any other would garble the rest.
    # Windows-1252 is by far the commonest, so a faint guess that reads like it is enough.
    is_western = block.decode(encoding, "replace") == block.decode("cp1252", "replace")
    if not is_western and guess["confidence"] < _CONFIDENCE_MIN:
        *lines, line = block[: first.end()].splitlines()
        around = (line[-40:] + block[first.end() : first.end() + 20]).splitlines()[0]
        raise Invalid(
            f"line {lines_before + len(lines) + 1}: the encoding is unclear. As {encoding} it reads"
            f' "{around.decode(encoding, "replace")}". Save the file as UTF-8, or set "encoding",'
            f" for example to {encoding} or windows-1252",
            reason="UNCLEAR_ENCODING",
        )
    return encoding


def _telling_block(file: IO[bytes]) -> tuple[int, bytes]:
    """The lines before the first block that is not ASCII, and the file from there, in part.

    ASCII tells nothing, and a whole large file would fill memory and stall other requests.
    """
    lines = 0
    while (block := file.read(_BLOCK_BYTES)) and block.isascii():
        lines += block.count(b"\n")
    if not block:
        file.seek(0)
    return lines, block + file.read(_BLOCK_BYTES)


def _is_mostly_utf8(block: bytes) -> bool:
    text = block.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd")
