"""Erasing content: write the chunks again without it, record that, and delete the old ones."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from evaltrail.core.chores import Chore
from evaltrail.core.errors import NotFound
from evaltrail.core.log.content import Records
from evaltrail.core.log.erasures import Erasures, ledger_of
from evaltrail.core.log.journal import unpack
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Command, R, Turn
from evaltrail.core.store.sql import SQL
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Chunk, ChunkRef, Entry, Envelope, Replacement

SWEEP_INTERVAL_SECONDS = 10
_SWEEPS_AT_ONCE = 2

# A record as it is to be kept. None leaves it out.
Edit = Callable[[bytes], bytes | None]


class Edits(NamedTuple):
    """What an erasure does to the content of one event."""

    details: Edit | None = None
    records: Edit | None = None


# The edits for an earlier event. Replaying it edited, and then the erasure's own event, must give
# the tables that the erasure's event gives when applied to the present ones.
Plan = Callable[[Message, Entry], Edits | None]


class Aliases:
    """Random ids in place of erased ones, so that a tombstone holds its record's place."""

    PREFIX = "erased-"

    def __init__(self, ids: Iterable[str]) -> None:
        self._of = {id_: f"{self.PREFIX}{secrets.token_hex(12)}" for id_ in ids}

    def __getitem__(self, id_: str) -> str:
        return self._of.get(id_, id_)

    def tombstones(self, kind: type[Any], *kept: str) -> Edit:
        """For records of a kind that has an `id`. `kept` names the fields that stay."""

        def edit(record: bytes) -> bytes:
            old = kind.FromString(record)
            if old.id not in self._of:
                return record
            tombstone = kind(id=self[old.id], **{field: getattr(old, field) for field in kept})
            return bytes(tombstone.SerializeToString())

        return edit


class _Rewriting:
    """Goes through an entity's envelopes, and can go on later from where it stopped."""

    def __init__(self, store: Store, entity: Entity, erasures: Erasures, plan: Plan) -> None:
        self._store = store
        self._entity = entity
        self._erasures = erasures
        self._plan = plan
        self._after = self._revision = 0
        self.replacements = Records()

    async def reach_head(self, revision: int = 0) -> None:
        """The head is known to be at `revision`, or later."""
        through = revision if revision > self._revision else 0
        walk = self._store.journal.envelopes(self._entity, self._after, through=through)
        async for stored, envelope in walk:
            # A newer erasure's sweep deletes the chunks written so far.
            await self._erasures.require_known(envelope)
            if envelope.entries:
                await self._rewrite(envelope)
            self._after, self._revision = stored.sequence, envelope.revision

    async def _rewrite(self, envelope: Envelope) -> None:
        first, count = envelope.entries[0], self.replacements.count
        edits = self._plan(unpack(first.event), first) or Edits()
        for edit, chunks in ((edits.details, envelope.details), (edits.records, envelope.records)):
            if edit:
                for chunk in self._erasures.current(envelope, chunks):
                    await self._rewrite_chunk(chunk, edit)
        if self.replacements.count > count:  # The stored answer may quote what is erased.
            for chunk in self._erasures.current(envelope, envelope.receipt.response):
                self._replace(chunk, None)

    async def _rewrite_chunk(self, chunk: ChunkRef, edit: Edit) -> None:
        content = self._store.content
        old = list(await content.read_chunk(chunk))
        new = [record for record in map(edit, old) if record is not None]
        if new != old:
            unsalted = Chunk(records=new).SerializeToString()
            self._replace(chunk, await content.write_chunk(self._entity, unsalted) if new else None)

    def _replace(self, chunk: ChunkRef, by: ChunkRef | None) -> None:
        self.replacements.add(Replacement(digest=chunk.digest, by=by).SerializeToString())


class Eraser:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._one_at_a_time = asyncio.Lock()
        # It finishes the erasures that a crash has cut short.
        self.sweeping = Chore(
            "erased content",
            lambda: store.fetch(SQL["list_unswept"]),
            lambda *entity: self._sweep(Entity(*entity)),
            SWEEP_INTERVAL_SECONDS,
            _SWEEPS_AT_ONCE,
        )

    async def erase(self, call: Call, entity: Entity, plan: Plan, command: Command[R]) -> R:
        """Erase by the plan, if the command records an event. Its bytes are gone on return."""
        async with self._one_at_a_time:
            # Most of the work comes before the lock, so that the entity goes on taking writes.
            erasures = await self._erasures_of(entity)
            rewriting = _Rewriting(self._store, entity, erasures, plan)
            async with erasures.unless_overtaken():
                await rewriting.reach_head()

            async def erase(turn: Turn) -> R:
                await rewriting.reach_head(turn.envelope.revision - 1)
                response = await command(turn)
                if turn.envelope.entries:
                    await self._mark(turn, entity, rewriting.replacements)
                return response

            response = await self._store.execute(call, entity, erase)
            await self._sweep(entity)
        return response

    async def erase_everything(self, call: Call, entity: Entity) -> None:
        """Erasing it again does nothing more."""

        async def erase(turn: Turn) -> Empty:
            turn.envelope.erasure.everything = True
            await self._mark(turn, entity, Records())
            return Empty()

        with contextlib.suppress(NotFound):
            await self._store.execute(call.without_idempotency(), entity, erase)
        await self._sweep(entity)

    async def read_all(
        self, call: Call, entity: Entity
    ) -> AsyncIterator[tuple[Message, Sequence[bytes]]]:
        """Each event with its records, chunk by chunk, including those since written over.

        Chunks left by commands that failed are erased on the way, so that nothing goes unseen.
        """
        journal, content = self._store.journal, self._store.content
        erasures, named, after = await self._erasures_of(entity), 0, 0
        async with erasures.unless_overtaken():
            async for stored, envelope in journal.envelopes(entity):
                named, after = named + len(erasures.sequences(envelope)), stored.sequence
                async for records in erasures.batches(envelope):
                    yield unpack(envelope.entries[0].event), records

        async def mark(turn: Turn) -> Empty:
            """By now the writes that were under way have named their chunks."""
            later = [len(erasures.sequences(e)) async for _, e in journal.envelopes(entity, after)]
            if await content.count(entity) > named + sum(later):
                await self._mark(turn, entity, Records())
            return Empty()

        if await content.count(entity) > named:
            async with self._one_at_a_time:
                with contextlib.suppress(NotFound):
                    await self._store.execute(call.without_idempotency(), entity, mark)
                await self._sweep(entity)

    async def _erasures_of(self, entity: Entity) -> Erasures:
        return await Erasures(self._store.journal, self._store.content, entity).read()

    async def _mark(self, turn: Turn, entity: Entity, replacements: Records) -> None:
        """A writer that began before this envelope cannot append after it, so its chunks may go."""
        content, erasure, ledger = self._store.content, turn.envelope.erasure, ledger_of(entity)
        written = await content.write(ledger, replacements)
        erasure.replacements.extend(written or [await content.write_chunk(ledger, b"")])
        erasure.content_head = await content.head()

    async def _sweep(self, entity: Entity) -> None:
        journal, content = self._store.journal, self._store.content
        erasures, needed = await self._erasures_of(entity), set[int]()
        # Whatever this walk missed would be deleted.
        async for _, envelope in journal.envelopes(entity, through=erasures.revision):
            needed.update(erasures.sequences(envelope))
        await content.head(at_least=erasures.content_head)
        after = 0
        while (stored := await content.next_of(entity, after)) and (
            after := stored.sequence
        ) <= erasures.content_head:
            if after not in needed:
                await content.erase(after)
        async with self._store.scratch() as db:
            await db.execute(SQL["note_sweep"], *entity, erasures.revision)
