"""The stream of spans. Unlike a journal it forgets, and its messages are requests as they came."""

from collections.abc import AsyncIterator

from nats.aio.client import Client

from evaltrail.core.log.streams import MESSAGE_BYTES_MAX, Entity, Stream
from evaltrail.events.v1.trace_pb2 import SpanBatch

_BATCHES, _PARTS = Entity("batch", "all"), Entity("part", "all")


class SpanStream(Stream):
    def __init__(self, client: Client) -> None:
        super().__init__(client, "trace", "spans")

    async def append(self, batch: SpanBatch, data: bytes) -> int:
        """Parts count for nothing until their batch names them."""
        room = MESSAGE_BYTES_MAX - batch.ByteSize() - 4096
        start = 0
        while len(data) - start > room:
            batch.parts.append(await self.publish(_PARTS, data[start : start + MESSAGE_BYTES_MAX]))
            start += MESSAGE_BYTES_MAX
        batch.rest = data[start:]
        return await self.publish(_BATCHES, batch.SerializeToString())

    async def batches(self, after: int) -> AsyncIterator[tuple[int, SpanBatch, bytes | None]]:
        """With each one's sequence and request. That is None if some of it has expired."""
        while stored := await self.next_of(_BATCHES, after):
            after, batch = stored.sequence, SpanBatch.FromString(stored.data)
            parts = [await self.get(sequence) for sequence in batch.parts]
            whole = b"".join([*(part.data for part in parts if part), batch.rest])
            yield after, batch, whole if all(parts) else None
