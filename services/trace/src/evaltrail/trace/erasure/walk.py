"""Going through every message of the stream of spans."""

import asyncio
from collections.abc import AsyncIterator

from evaltrail.core.log.doubts import Lagging
from evaltrail.core.log.streams import ANY_ENTITY, Entity, Stored
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace.stream import BATCH, PART, Request, SpanStream

# An empty message, which says how far the stream went and what time it was in NATS.
_MARK = Entity("mark", "all")
_PARTS_AT_HAND_MAX = 32
_PAUSE_SECONDS = 0.25


class Walk:
    """Pieces of requests cannot be read, so nobody can say whose text they hold. It erases them."""

    def __init__(self, stream: SpanStream, after: int = 0) -> None:
        self.position = after
        self._stream = stream
        self._unnamed: dict[int, Stored] = {}

    async def requests(self) -> AsyncIterator[tuple[Request, bytes]]:
        """To the stream's end, and so also the copies that are made meanwhile."""
        end, at_hand = await self._stream.publish(_MARK, b""), dict[int, Stored]()
        while stored := await self._stream.next_of(ANY_ENTITY, self.position):
            self.position = sequence = stored.sequence
            if stored.entity.kind == PART:
                self._unnamed[sequence] = Stored(stored.subject, sequence, time=stored.time)
                at_hand[sequence] = stored
                if len(at_hand) > _PARTS_AT_HAND_MAX:
                    del at_hand[next(iter(at_hand))]
            elif stored.entity.kind == BATCH:
                request = await self._stream.read(stored, at_hand)
                self._note(request.batch)
                if request.data is None:
                    await self._stream.remove(request)
                else:
                    yield request, request.data
        if self.position < end:
            raise Lagging(f"NATS's copy of {self._stream.name} is not up to date; try again")

    def _note(self, batch: SpanBatch) -> None:
        for sequence in batch.parts:
            self._unnamed.pop(sequence, None)

    async def finish(self) -> None:
        """Wait until each part seen has its batch, or can no longer get one.

        Only a later message shows that, since a node that lags has no more to give either.
        """
        after = self.position
        for sequence in list(self._unnamed):
            if await self._stream.get(sequence) is None:  # Its writer has taken it back.
                del self._unnamed[sequence]
        while self._unnamed:
            following = await self._stream.next_of(ANY_ENTITY, after)
            if following is None:
                await asyncio.sleep(_PAUSE_SECONDS)
                await self._stream.publish(_MARK, b"")
                continue
            after = following.sequence
            if following.entity.kind == BATCH:
                self._note(SpanBatch.FromString(following.data))
            for sequence, part in list(self._unnamed.items()):
                if self._stream.is_overdue(part, following.time):
                    await self._stream.erase(sequence)
                    del self._unnamed[sequence]
