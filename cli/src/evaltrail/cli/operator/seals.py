"""A seal: each journal's length and digest, as one line to keep outside the installation.

Envelopes name their content by digest and are never deleted, so it covers the content too, and no
later append or erasure changes what it covers.
"""

import base64
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from evaltrail.core.log.streams import Stored

_TITLE = "evaltrail-seal-1"
_DIGEST_BYTES = 20
_CHECK_CHARACTERS = 6


class Mark(NamedTuple):
    """Of one journal."""

    length: int
    digest: str


class JournalDigest:
    def __init__(self) -> None:
        self._digest = sha256()
        self._length = 0

    def add(self, stored: Stored) -> None:
        self._length = stored.sequence
        self._digest.update(f"{stored.sequence} {stored.subject} {len(stored.data)}\n".encode())
        self._digest.update(stored.data)

    @property
    def mark(self) -> Mark:
        short = self._digest.digest()[:_DIGEST_BYTES]
        return Mark(self._length, base64.b32encode(short).decode().lower())


def _check_of(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:_CHECK_CHARACTERS]


def write_seal(marks: Mapping[str, Mark]) -> str:
    parts = (f"{name}.{mark.length}.{mark.digest}" for name, mark in marks.items() if mark.length)
    text = ":".join([_TITLE, *parts])
    return f"{text}:{_check_of(text)}"


def read_seal(seal: str) -> dict[str, Mark]:
    """Raises `ValueError`, so that a slip in copying one is not taken for a rewritten log."""
    text, _, check = "".join(seal.split()).rpartition(":")
    title, *parts = text.split(":")
    if title != _TITLE or check != _check_of(text):
        raise ValueError("this is not a seal, or it was not copied whole")
    fields = (part.split(".") for part in parts)
    return {name: Mark(int(length), digest) for name, length, digest in fields}
