"""From the stream of spans into the tables, and out of them when their time is up."""

import asyncio
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import asyncpg
from prometheus_client import Gauge

from evaltrail.core.limits import MEGABYTE
from evaltrail.core.poller import Poller
from evaltrail.core.store.sql import Db, insert
from evaltrail.core.store.store import Store
from evaltrail.core.telemetry import log
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace import spans
from evaltrail.trace.sql import SQL
from evaltrail.trace.stream import Request, SpanStream

INTERVAL_SECONDS = 0.5
READ_WAIT_SECONDS_MAX = 30
_HEAD_START_SECONDS = 0.05
_GROUP_BYTES_TARGET = 2 * MEGABYTE
_GROUP_BATCHES_MAX = 200
_EXPIRED_AT_ONCE = 2000
# What a span's own values can cause. Any other failure would meet every span, so none is skipped.
_BAD_VALUES = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    OverflowError,
    ValueError,
)

BACKLOG = Gauge("evaltrail_span_backlog_bytes", "Spans taken in here that are not yet readable")


class _Found(NamedTuple):
    """What a group of requests holds."""

    # The last value of each is its request's origin.
    rows: list[tuple[Any, ...]]
    # The requests that have spans of each trace, by its id and its project's.
    sequences: dict[tuple[str, str], set[int]]
    copy_origins: set[int]


def _read(group: list[Request]) -> _Found:
    """A span that comes again replaces the earlier one. A copy stands where its request stood."""
    rows, sequences = {}, defaultdict[tuple[str, str], set[int]](set)
    for request in sorted(group, key=lambda each: each.origin):
        origin = (request.origin,)
        for row in spans.rows_of(request.batch, request.data or b""):
            rows[row[:3]] = row + origin
            sequences[row[:2]].add(request.sequence)
    return _Found(list(rows.values()), sequences, {each.batch.origin for each in group} - {0})


async def _admitted(db: Db, found: _Found) -> list[tuple[Any, ...]]:
    """Without the spans of erased traces, and the copies that would undo a resend."""
    rows = found.rows
    erased = await db.fetch(SQL["find_erased_traces"], *zip(*found.sequences, strict=True))
    if keys := set(map(tuple, erased)):
        late = {sequence for key in keys for sequence in found.sequences[key]}
        await db.execute(SQL["note_late_batches"], list(late))
        rows = [row for row in rows if row[:2] not in keys]
    if copies := [(*row[:3], row[-1]) for row in rows if row[-1] in found.copy_origins]:
        newer = await db.fetch(SQL["list_newer_spans"], *zip(*copies, strict=True))
        stale = {copies[place - 1][:3] for (place,) in newer}
        rows = [row for row in rows if row[:3] not in stale]
    return rows


async def _store_rows(db: Db, rows: list[tuple[Any, ...]]) -> None:
    """A span that cannot be stored is found by halving and left out. It stays in the stream."""
    try:
        async with db.transaction():
            await db.execute(SQL["drop_spans"], *zip(*(row[:3] for row in rows), strict=True))
            await insert(db, "spans", (*spans.COLUMNS, "origin"), rows, len(rows))
            await db.execute(SQL["summarise_traces"], *zip(*{row[:2] for row in rows}, strict=True))
    except _BAD_VALUES:
        if half := len(rows) // 2:
            await _store_rows(db, rows[:half])
            await _store_rows(db, rows[half:])
        else:
            log.exception("a span cannot be stored", trace=rows[0][0])


class Intake(Poller):
    def __init__(self, store: Store, stream: SpanStream, retention: timedelta) -> None:
        super().__init__("the traces", self._catch_up, INTERVAL_SECONDS)
        self.backlog_bytes = 0
        self._store = store
        self._stream = stream
        self._retention = retention
        self._backlog = deque[tuple[int, int]]()
        BACKLOG.set_function(lambda: self.backlog_bytes)

    async def accept(self, batch: SpanBatch, data: bytes) -> None:
        """Once this returns, the spans are on disk."""
        weight = len(data) + batch.copied_bytes + 4096  # A small request takes time too.
        self.backlog_bytes += weight
        try:
            self._backlog.append((await self._stream.append(batch, data), weight))
        except BaseException:
            self.backlog_bytes -= weight
            raise
        # Not at once, or the work on it would compete with its own acknowledgement.
        asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self.hurry)

    async def settle(self) -> None:
        """Wait until every span that has been acknowledged can be read."""
        await self.refresh(READ_WAIT_SECONDS_MAX)

    async def _catch_up(self) -> None:
        ((position,),) = await self._store.fetch(SQL["read_position"])
        head = await self._stream.head(at_least=position)
        if head < position:  # The stream was lost, and has begun again.
            await self._store_group(position, 0, _read([]))
            position = 0
        while position < head and (moved := await self._project_after(position)):
            position = moved
            self._forget_backlog(position)
        self._forget_backlog(head)

    def _forget_backlog(self, position: int) -> None:
        while self._backlog and self._backlog[0][0] <= position:
            self.backlog_bytes -= self._backlog.popleft()[1]

    async def _project_after(self, position: int) -> int | None:
        group, size, last = list[Request](), 0, None
        async for request in self._stream.requests(position):
            last = request.sequence
            if request.data:
                group.append(request)
                size += len(request.data) + request.batch.copied_bytes
            if size > _GROUP_BYTES_TARGET or len(group) == _GROUP_BATCHES_MAX:
                break
        if last is None:
            return None
        # In a thread, so that further requests are acknowledged meanwhile.
        return await self._store_group(position, last, await asyncio.to_thread(_read, group))

    async def _store_group(self, position: int, last: int, found: _Found) -> int:
        """Returns the position afterwards, which another replica may have moved instead."""
        async with self._store.scratch() as db:
            is_mine = await db.fetchval(SQL["move_position"], position, last)
            if is_mine and found.rows and (rows := await _admitted(db, found)):
                await _store_rows(db, rows)
            return int(await db.fetchval(SQL["read_position"]))

    async def expire(self) -> None:
        oldest, count = datetime.now(UTC) - self._retention, _EXPIRED_AT_ONCE
        while count == _EXPIRED_AT_ONCE:
            async with self._store.scratch() as db:
                count = await db.fetchval(SQL["expire_traces"], oldest, _EXPIRED_AT_ONCE)
        await self._stream.expire_copies(oldest)
