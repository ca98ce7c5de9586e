"""A backup's format.

    "evaltrail backup 1\\n", frames, the SHA-256 of all that

A frame is two sizes, packed and plain, and then MessagePack in Zstandard. The last frame is the
manifest, and each of the others has some of one stream's messages.
"""

import os
import struct
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from typing import IO

import msgspec
import pyarrow

from evaltrail.cli.commands.options import Failure
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.streams import Stored

_TITLE = b"evaltrail backup "
_OPENING = _TITLE + b"1\n"
_SIZES = struct.Struct(">II")
_DIGEST_BYTES = sha256().digest_size
_FRAME_BYTES_TARGET = MEGABYTE
_FRAME_BYTES_MAX = 16 * MEGABYTE
_MESSAGE_OVERHEAD_BYTES = 128


class Messages(msgspec.Struct):
    stream: str
    messages: list[Stored]


class Manifest(msgspec.Struct):
    time: datetime
    release: str
    # Each stream's last sequence, whether or not that message is still there.
    heads: dict[str, int]
    count: int
    # That of the secrets key given to the command, for a log that does not record its own.
    key_fingerprint: str


class BackupWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self._file = file
        self._digest = sha256()
        self._open, self._open_bytes = Messages("", []), 0
        self._write(_OPENING)

    def add(self, stream: str, stored: Stored) -> None:
        if stream != self._open.stream or self._open_bytes >= _FRAME_BYTES_TARGET:
            self._begin(stream)
        self._open.messages.append(stored)
        self._open_bytes += len(stored.data) + _MESSAGE_OVERHEAD_BYTES
        self.count += 1

    def finish(self, manifest: Manifest) -> None:
        self._begin("")
        self._frame(manifest)
        self._file.write(self._digest.digest())

    def _begin(self, stream: str) -> None:
        if self._open.messages:
            self._frame(self._open)
        self._open, self._open_bytes = Messages(stream, []), 0

    def _frame(self, value: Messages | Manifest) -> None:
        plain = msgspec.msgpack.encode(value)
        packed = pyarrow.compress(plain, "zstd", asbytes=True)
        self._write(_SIZES.pack(len(packed), len(plain)) + packed)

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)


class Backup:
    """A file that has been found whole."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._frame_count, last = 0, None
        for frame in self._frames():
            self._frame_count, last = self._frame_count + 1, frame
        if last is None:
            raise self._damaged()
        self.manifest = msgspec.msgpack.decode(_unpacked(*last), type=Manifest)

    def messages(self) -> Iterator[Messages]:
        """Each stream's are in order. The file is checked again, so read to the end."""
        for number, frame in enumerate(self._frames(), 1):
            if number < self._frame_count:
                yield msgspec.msgpack.decode(_unpacked(*frame), type=Messages)

    def _frames(self) -> Iterator[tuple[bytes, int]]:
        file = self._file
        end = file.seek(0, os.SEEK_END) - _DIGEST_BYTES
        file.seek(0)
        opening = file.read(len(_OPENING))
        if not opening.startswith(_TITLE):
            raise Failure(f"{file.name} is not an Evaltrail backup")
        if opening != _OPENING:
            raise Failure(f"{file.name} is in a later format; restore it with a later release")
        digest = sha256(opening)
        while file.tell() < end:
            sizes = file.read(_SIZES.size)
            packed_bytes, plain_bytes = _SIZES.unpack(sizes)
            if max(packed_bytes, plain_bytes) > _FRAME_BYTES_MAX:
                raise self._damaged()
            packed = file.read(packed_bytes)
            digest.update(sizes + packed)
            yield packed, plain_bytes
        if file.read(_DIGEST_BYTES) != digest.digest():
            raise self._damaged()

    def _damaged(self) -> Failure:
        return Failure(f"{self._file.name} has been cut short or altered; use another backup")


def _unpacked(packed: bytes, plain_bytes: int) -> bytes:
    return bytes(pyarrow.decompress(packed, plain_bytes, "zstd", asbytes=True))
