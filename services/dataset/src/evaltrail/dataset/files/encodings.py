"""A file's encoding, or a refusal where a guess could garble its text without a word."""

import re

import chardet

from evaltrail.core.errors import Invalid

# Ordinary ASCII text can pass for these.
_LOOKALIKES = ("utf-7", "hz")
# By far the commonest legacy encoding, so a faint sign of it is enough.
_WESTERN = ("Windows-1252", "ISO-8859-1")
# On some thirty short files in many languages, every wrong guess scored below this.
_CONFIDENCE_MIN = 0.12
_SAMPLE_BYTES = 1 << 20
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def encoding_of(data: bytes) -> str:
    guess = chardet.detect(
        data, max_bytes=len(data) or 1, prefer_superset=False, exclude_encodings=_LOOKALIKES
    )
    encoding = guess["encoding"]
    if encoding is None:
        raise Invalid('the file does not look like text; if it is, set "encoding"')
    first = None if encoding.lower().startswith(("utf", "ascii")) else _NOT_ASCII.search(data)
    if first:
        _refuse_broken_utf8(data, first.start())
        if encoding not in _WESTERN and guess["confidence"] < _CONFIDENCE_MIN:
            around = data[data.rfind(b"\n", 0, first.start()) + 1 : first.start() + 20][-60:]
            raise Invalid(
                f"line {_line_at(data, first.start())}: the encoding is unclear. As {encoding} it"
                f' reads "{around.splitlines()[0].decode(encoding, "replace")}". Save the file as'
                f' UTF-8, or set "encoding", for example to {encoding} or windows-1252',
                reason="UNCLEAR_ENCODING",
            )
    return encoding


def _refuse_broken_utf8(data: bytes, start: int) -> None:
    """One stray byte rules UTF-8 out, and any other reading would garble all the good lines."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        sample = data[start : start + _SAMPLE_BYTES].decode(errors="replace")
        broken = sample.count("\ufffd")
        if len(sample) - len(sample.encode("ascii", "ignore")) >= 2 * broken:
            raise Invalid(
                f"line {_line_at(data, error.start)}: the file is UTF-8, but for this line",
                reason="UNCLEAR_ENCODING",
            ) from None


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1
