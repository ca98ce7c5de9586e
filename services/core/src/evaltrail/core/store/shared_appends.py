"""Lets writes that need no decision, and are queued on one entity, share an envelope."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from google.protobuf.empty_pb2 import Empty

from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.content import Records
from evaltrail.core.log.streams import Entity
from evaltrail.core.store.commands import CommandLoop, Turn
from evaltrail.core.store.sql import Db
from evaltrail.events.v1.envelope_pb2 import Entry

ENTRIES_MAX = 256
SHARED_BYTES_TARGET = 4 * MEGABYTE

# May refuse a write for the entity's sake. It is asked once for all that share an append.
Check = Callable[[Db], Awaitable[object]]


@dataclass(slots=True, eq=False)
class _Write:
    entry: Entry
    records: list[bytes]
    check: Check | None
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)


class SharedAppends:
    def __init__(self, commands: CommandLoop) -> None:
        self._commands = commands
        self._lines: dict[Entity, tuple[deque[_Write], asyncio.Task[None]]] = {}

    async def append(
        self, entity: Entity, entry: Entry, records: list[bytes], check: Check | None
    ) -> None:
        """The records must be checked already: a bad one would fail its neighbours too."""
        if entity not in self._lines:
            waiting = deque[_Write]()
            self._lines[entity] = waiting, asyncio.create_task(self._drain(entity, waiting))
        write = _Write(entry, records, check)
        waiting = self._lines[entity][0]
        waiting.append(write)
        try:
            await write.done
        except asyncio.CancelledError:
            # Or callers who give up and try again would fill a line that is stuck.
            with contextlib.suppress(ValueError):
                waiting.remove(write)
            raise

    async def _drain(self, entity: Entity, waiting: deque[_Write]) -> None:
        try:
            while waiting:
                writes, size = list[_Write](), 0
                while waiting and len(writes) < ENTRIES_MAX and size < SHARED_BYTES_TARGET:
                    writes.append(waiting.popleft())
                    size += sum(map(len, writes[-1].records))
                await self._append_together(entity, writes)
        finally:
            del self._lines[entity]

    async def _append_together(self, entity: Entity, writes: list[_Write]) -> None:
        async def command(turn: Turn) -> Empty:
            if check := writes[0].check:
                await check(turn.db)
            records = Records(record for write in writes for record in write.records)
            await turn.record(*(write.entry for write in writes), records=records)
            return Empty()

        failure = None
        try:
            await self._commands.execute(entity, command, None)
        except Exception as error:
            failure = error
        for write in writes:
            if write.done.cancelled():
                continue
            if failure:
                write.done.set_exception(failure)
            else:
                write.done.set_result(None)
