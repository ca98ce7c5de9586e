"""Taking erased traces out of the tables of spans and out of their stream."""

import asyncio
from collections.abc import Set

from evaltrail.core.poller import Poller
from evaltrail.core.store.store import Store
from evaltrail.trace.erasure import requests
from evaltrail.trace.erasure.requests import TraceKey
from evaltrail.trace.erasure.walk import Walk
from evaltrail.trace.intake import Intake
from evaltrail.trace.sql import SQL
from evaltrail.trace.stream import Request, SpanStream

INTERVAL_SECONDS = 2


class Sweeper(Poller):
    """Each step can be repeated, by this replica or by another at the same time."""

    def __init__(self, store: Store, stream: SpanStream, intake: Intake) -> None:
        super().__init__("the erasure of spans", self._sweep, INTERVAL_SECONDS)
        self._store = store
        self._stream = stream
        self._intake = intake

    async def drop_rows(self) -> None:
        async with self._store.scratch() as db:
            await db.execute(SQL["hold_intake"])
            await db.execute(SQL["drop_erased_traces"])

    async def rewrite(self, request: Request, data: bytes, erased: Set[TraceKey]) -> None:
        # Or a read could miss the other traces, between their request's going and its copy.
        await self._intake.settle()
        kept = await asyncio.to_thread(requests.without, erased, request.batch, data)
        await self._stream.replace(request, *kept)

    async def _sweep(self) -> None:
        if unswept := await self._store.fetch(SQL["list_unswept_traces"]):
            await self.drop_rows()
            walk, erased = Walk(self._stream), await self._erased()
            async for request, data in walk.requests():
                await self._clean(request, data, erased)
            await walk.finish()
            async with self._store.scratch() as db:
                await db.execute(SQL["note_swept_traces"], *zip(*unswept, strict=True))
        if late := await self._store.fetch(SQL["list_late_batches"]):
            erased = await self._erased()
            for (sequence,) in late:
                await self._sweep_late(sequence, erased)

    async def _sweep_late(self, sequence: int, erased: Set[TraceKey]) -> None:
        if stored := await self._stream.get(sequence):
            request = await self._stream.read(stored)
            if request.data is None:
                await self._stream.remove(request)
            else:
                await self._clean(request, request.data, erased)
        async with self._store.scratch() as db:
            await db.execute(SQL["forget_late_batch"], sequence)

    async def _erased(self) -> set[TraceKey]:
        return {TraceKey(*row) for row in await self._store.fetch(SQL["list_erased_traces"])}

    async def _clean(self, request: Request, data: bytes, erased: Set[TraceKey]) -> None:
        if not erased.isdisjoint(await asyncio.to_thread(requests.traces_in, request.batch, data)):
            await self.rewrite(request, data, erased)
