"""What users wrote: records, gathered into salted chunks that the journal names by digest."""

import asyncio
import os
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from hashlib import sha256

from nats.aio.client import Client

from evaltrail.core.errors import Damaged
from evaltrail.core.limits import COMMAND_BYTES_MAX, MEGABYTE, too_large
from evaltrail.core.log.streams import MESSAGE_BYTES_MAX, Entity, Stream
from evaltrail.events.v1.envelope_pb2 import Chunk, ChunkRef

CHUNK_BYTES_TARGET = 512 * 1024
_IN_MEMORY_BYTES_MAX = 16 * MEGABYTE
_RECORD_OVERHEAD_BYTES = (
    64  # Keeps a chunk of tiny records from holding too many to handle at once.
)
_SALT_BYTES = 16


class Records:
    """Serialized messages on their way to the log. Many of them wait on disk, not in memory."""

    def __init__(self, records: Iterable[bytes] = ()) -> None:
        self.count = 0
        self._open: list[bytes] = []
        self._open_bytes = 0
        self._chunk_ends: list[int] = []
        self._spool: tempfile.SpooledTemporaryFile[bytes] | None = None
        for record in records:
            self.add(record)

    def add(self, record: bytes) -> None:
        self.count += 1
        self._open.append(record)
        self._open_bytes += len(record) + _RECORD_OVERHEAD_BYTES
        if self._open_bytes >= CHUNK_BYTES_TARGET:
            self._spill()

    def chunks(self) -> Iterator[bytes]:
        """Each serialized chunk, without its salt."""
        if self._spool:
            for start, end in zip([0, *self._chunk_ends], self._chunk_ends, strict=False):
                self._spool.seek(start)
                yield self._spool.read(end - start)
        if self._open:
            yield Chunk(records=self._open).SerializeToString()

    def batches(self) -> Iterator[Sequence[bytes]]:
        return map(records_in, self.chunks())

    def _spill(self) -> None:
        if self._spool is None:
            self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES_MAX)  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
        self._spool.seek(0, os.SEEK_END)
        self._spool.write(Chunk(records=self._open).SerializeToString())
        self._chunk_ends.append(self._spool.tell())
        self._open, self._open_bytes = [], 0
        if self._chunk_ends[-1] > COMMAND_BYTES_MAX:
            raise too_large("what this request would store", COMMAND_BYTES_MAX)


def records_in(chunk: bytes) -> Sequence[bytes]:
    return Chunk.FromString(chunk).records


class Content(Stream):
    def __init__(self, client: Client, service: str) -> None:
        super().__init__(client, service, "content")

    async def create(self, replicas: int) -> None:
        await self.declare(replicas)

    async def write(self, entity: Entity, records: Records) -> list[ChunkRef]:
        """Chunks count for nothing until an envelope names them."""
        return [await self.write_chunk(entity, unsalted) for unsalted in records.chunks()]

    async def write_chunk(self, entity: Entity, unsalted: bytes) -> ChunkRef:
        # Serialized protobuf messages merge when joined.
        chunk = Chunk(salt=os.urandom(_SALT_BYTES)).SerializeToString() + unsalted
        sequences = [
            await self.publish(entity, chunk[start : start + MESSAGE_BYTES_MAX])
            for start in range(0, len(chunk), MESSAGE_BYTES_MAX)
        ]
        return ChunkRef(digest=sha256(chunk).digest(), sequences=sequences)

    async def read(self, chunks: Sequence[ChunkRef]) -> AsyncIterator[Sequence[bytes]]:
        """Each chunk is fetched while the caller works on the one before."""
        fetches = (asyncio.create_task(self.read_chunk(chunk)) for chunk in chunks)
        ahead = next(fetches, None)
        try:
            while ahead:
                records = await ahead
                ahead = next(fetches, None)
                yield records
        finally:
            if ahead:
                ahead.cancel()

    async def read_chunk(self, chunk: ChunkRef) -> Sequence[bytes]:
        data = b"".join([await self._part(sequence) for sequence in chunk.sequences])
        if sha256(data).digest() != chunk.digest:
            raise Damaged(f"message {chunk.sequences[0]} of {self.name} has been altered")
        return records_in(data)

    async def read_one(self, chunks: Sequence[ChunkRef]) -> bytes:
        """The only record, or no bytes if there is none."""
        return (await self.read_chunk(chunks[0]))[0] if chunks else b""

    async def _part(self, sequence: int) -> bytes:
        if stored := await self.get(sequence):
            return stored.data
        raise Damaged(f"message {sequence} of {self.name} is missing")
