"""The command loop: lock, decide, project, append, commit, reply.

In this order a write is readable once it is answered, and an event that cannot be projected never
enters the log.
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar, cast

from google.protobuf.message import Message

from evaltrail.core.errors import NotFound, Refusal, Unavailable
from evaltrail.core.log.content import Content, Records
from evaltrail.core.log.journal import Journal, LogAhead
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.database import Pool
from evaltrail.core.store.projector import Head, Projector, halted, lock
from evaltrail.core.store.receipts import Idempotency
from evaltrail.core.store.sql import Db
from evaltrail.core.store.waiting import connection
from evaltrail.core.telemetry import APPENDS, CONFLICTS
from evaltrail.events.v1.envelope_pb2 import Entry, Envelope, Target

ATTEMPTS_MAX = 5

R = TypeVar("R", bound=Message)


def entry(call: Call, event: Message, target: Target) -> Entry:
    result = Entry(actor=call.caller.actor, request_id=call.request_id, target=target)
    result.event.Pack(event)
    return result


class Turn:
    """One attempt at a command, under its entity's lock. It may record one event."""

    def __init__(
        self, db: Db, entity: Entity, head: Head, projector: Projector, content: Content
    ) -> None:
        self.db = db
        self.time = max(datetime.now(UTC), head.time + timedelta(microseconds=1))
        self.envelope = Envelope(
            entity_kind=entity.kind,
            entity_id=entity.id,
            revision=head.revision + 1,
            previous_digest=head.digest,
        )
        self.envelope.time.FromDatetime(self.time)
        self._entity = entity
        self._projector = projector
        self._content = content

    async def record(
        self, *entries: Entry, details: Message | None = None, records: Records | None = None
    ) -> None:
        """Apply the event, so that the command can read its response from the tables."""
        if self.envelope.entries:
            raise RuntimeError("a command records one event")
        self.envelope.entries.extend(entries)
        text = details.SerializeToString() if details is not None else b""
        if text:
            self.envelope.details.extend(await self._content.write(self._entity, Records([text])))
        records = records or Records()

        async def batches() -> AsyncIterator[Sequence[bytes]]:
            for batch in records.batches():
                yield batch

        # NATS syncs the chunks to disk while PostgreSQL takes the rows.
        writing = asyncio.create_task(self._content.write(self._entity, records))
        try:
            await self._projector.apply(self.db, self.envelope, text, batches())
            self.envelope.records.extend(await writing)
        finally:
            writing.cancel()


Command = Callable[[Turn], Awaitable[R]]


class CommandLoop:
    def __init__(
        self, pool: Pool, journal: Journal, content: Content, projector: Projector
    ) -> None:
        self._pool = pool
        self._journal = journal
        self._content = content
        self._projector = projector
        self._queues = weakref.WeakValueDictionary[Entity, asyncio.Lock]()

    def queue_for(self, entity: Entity) -> asyncio.Lock:
        """Commands wait here first, so that one busy entity holds one connection."""
        return self._queues.setdefault(entity, asyncio.Lock())

    async def execute(
        self, entity: Entity, command: Command[R], idempotency: Idempotency | None
    ) -> R:
        async with self.queue_for(entity), connection(self._pool) as db:
            for _ in range(ATTEMPTS_MAX):
                try:
                    async with db.transaction():
                        return await self._attempt(db, entity, command, idempotency)
                except LogAhead:
                    CONFLICTS.labels(entity.kind).inc()
                    await self._projector.catch_up(db, entity)
        raise Unavailable(f"{entity.kind} {entity.id} kept changing under this write; try again")

    async def _attempt(
        self, db: Db, entity: Entity, command: Command[R], idempotency: Idempotency | None
    ) -> R:
        head = await lock(db, entity)
        if head.damage:
            raise halted(entity, head.damage)
        if head.is_erased:  # The request found it a moment before it went.
            raise NotFound.of(*entity)
        turn = Turn(db, entity, head, self._projector, self._content)
        envelope = turn.envelope
        try:
            response = idempotency and await idempotency.first_response(db, self._content)
            if response is None:
                response = await command(turn)
                if idempotency:
                    receipt = await idempotency.receipt(self._content, entity, response)
                    envelope.receipt.CopyFrom(receipt)
        except Refusal:
            # An append checks that the decision stood on the whole log. Without one, ask.
            await self._journal.confirm(entity, head.sequence)
            raise
        if envelope.entries or envelope.HasField("receipt") or envelope.HasField("erasure"):
            stored = envelope.SerializeToString()
            sequence = await self._journal.append(entity, stored, head.sequence)
            await self._projector.advance(db, envelope, stored, sequence)
            APPENDS.labels(entity.kind).inc()
        else:
            await self._journal.confirm(entity, head.sequence)
        return cast(R, response)
