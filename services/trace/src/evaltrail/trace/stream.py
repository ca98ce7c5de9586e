"""The stream of spans. Unlike a journal it forgets, and its messages are requests as they came.

An erasure replaces a request by a copy at the stream's end. The copies of one request have their
own subject, named for its first sequence and its time, so two replicas cannot both replace it.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from nats.aio.client import Client
from nats.js.api import Header
from nats.js.errors import APIError

from evaltrail.core.errors import Unavailable
from evaltrail.core.log.journal import WRONG_LAST_SEQUENCE
from evaltrail.core.log.streams import MESSAGE_BYTES_MAX, Entity, Stored, Stream
from evaltrail.events.v1.trace_pb2 import SpanBatch

BATCH, PART = "batch", "part"
_AS_SENT = "all"
_COPY_ATTEMPTS_MAX = 5
_COPY_PAUSE_SECONDS = 0.1


class Request(NamedTuple):
    sequence: int
    batch: SpanBatch
    # None if some of it has expired or been erased.
    data: bytes | None

    @property
    def origin(self) -> int:
        return self.batch.origin or self.sequence


class SpanStream(Stream):
    def __init__(self, client: Client, stall_seconds: int) -> None:
        super().__init__(client, "trace", "spans")
        # Parts that no batch has named by then belong to nothing that was acknowledged.
        self.parts_wait = timedelta(seconds=stall_seconds)

    async def append(self, batch: SpanBatch, data: bytes) -> int:
        deadline = time.monotonic() + self.parts_wait.total_seconds()
        sequence = await self._write(_AS_SENT, batch, data)
        if batch.parts and time.monotonic() > deadline:
            raise Unavailable("these spans took too long to store; send them again")
        return sequence

    async def _write(
        self, name: str, batch: SpanBatch, data: bytes, guard: dict[str, str] | None = None
    ) -> int:
        """Parts count for nothing until their batch names them."""
        room = MESSAGE_BYTES_MAX - batch.ByteSize() - 4096
        start = 0
        while len(data) - start > room:
            part = data[start : start + MESSAGE_BYTES_MAX]
            batch.parts.append(await self.publish(Entity(PART, name), part))
            start += MESSAGE_BYTES_MAX
        batch.rest = data[start:]
        return await self.publish(Entity(BATCH, name), batch.SerializeToString(), guard)

    async def requests(self, after: int) -> AsyncIterator[Request]:
        while stored := await self.next_of(Entity(BATCH, "*"), after):
            after = stored.sequence
            yield await self.read(stored)

    async def read(self, stored: Stored, at_hand: Mapping[int, Stored] = {}) -> Request:
        """`at_hand` has parts that need not be fetched."""
        batch = SpanBatch.FromString(stored.data)
        fetched = [at_hand.get(each) or await self.get(each) for each in batch.parts]
        parts = [part for part in fetched if part]
        is_whole = len(parts) == len(fetched)
        if batch.origin and parts and self.is_overdue(parts[0], stored.time):
            is_whole = False  # Another replica may be about to erase them.
        data = b"".join([*(part.data for part in parts), batch.rest]) if is_whole else None
        return Request(stored.sequence, batch, data)

    def is_overdue(self, part: Stored, now: datetime | None) -> bool:
        """Both times are NATS's own."""
        return bool(part.time and now and now - part.time > self.parts_wait)

    async def remove(self, request: Request) -> None:
        """The batch goes last, so that whoever comes after a crash still finds the parts."""
        for sequence in (*request.batch.parts, request.sequence):
            await self.erase(sequence)

    async def replace(self, old: Request, batch: SpanBatch, data: bytes) -> None:
        """Another replica's copy may win instead. Either way one follows `old`, which goes."""
        name = f"{old.origin}-{old.batch.received_at.seconds}"
        last = old.sequence if old.batch.origin else 0
        for _ in range(_COPY_ATTEMPTS_MAX):
            stored = await self.next_of(Entity(BATCH, name), old.sequence)
            if stored is None:
                if await self.get(old.sequence) is None:
                    return
                await self._write_copy(name, old.origin, last, batch, data)
            elif (copy := await self.read(stored)).data is None:
                await self.remove(copy)
            else:
                await self.remove(old)
                return
        raise Unavailable(f"message {old.sequence} of {self.name} could not be replaced")

    async def _write_copy(
        self, name: str, origin: int, last: int, batch: SpanBatch, data: bytes
    ) -> None:
        copy = SpanBatch(origin=origin)
        copy.MergeFrom(batch)
        guard = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(last)}
        try:
            await self._write(name, copy, data, guard)
        except APIError as error:
            if error.err_code not in WRONG_LAST_SEQUENCE:
                raise
            for sequence in copy.parts:
                await self.erase(sequence)
            await asyncio.sleep(_COPY_PAUSE_SECONDS)

    async def expire_copies(self, oldest: datetime) -> None:
        """NATS would count their age from the erasure."""
        for entity in await self.entities():
            with contextlib.suppress(ValueError):  # It is no copy.
                if int(entity.id.partition("-")[2]) < oldest.timestamp():
                    while stored := await self.next_of(entity, 0):
                        await self.erase(stored.sequence)
