"""Applying envelopes to the tables, each in step with its entity's revision."""

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from evaltrail.core.audit.events import event_id
from evaltrail.core.errors import Damaged, Fatal
from evaltrail.core.log.content import Content
from evaltrail.core.log.erasures import Erasures
from evaltrail.core.log.journal import Journal, unpack
from evaltrail.core.log.streams import Entity
from evaltrail.core.outages import OUTAGES
from evaltrail.core.store.projection import Change, Projection
from evaltrail.core.store.sql import SQL, Db
from evaltrail.core.telemetry import REPLAYED, log
from evaltrail.core.times import moment
from evaltrail.events.v1.envelope_pb2 import Envelope

_AUDIT_COLUMNS = 9


class Head(NamedTuple):
    """An entity's last applied envelope."""

    revision: int
    sequence: int
    digest: bytes
    time: datetime
    damage: str | None = None
    is_erased: bool = False


def halted(entity: Entity, damage: str) -> Damaged:
    return Damaged(
        f"{entity.kind} {entity.id} is halted: {damage}. Restore the log, then rebuild",
        reason="ENTITY_HALTED",
    )


async def lock(db: Db, entity: Entity) -> Head:
    """Hold the entity until the transaction ends."""
    (row,) = await db.fetch(SQL["lock_entity"], *entity)
    return Head(*row)


class Projector:
    def __init__(
        self, service: str, journal: Journal, content: Content, projections: Iterable[Projection]
    ) -> None:
        self._service = service
        self._journal = journal
        self._content = content
        self._projections = {projection.kind: projection for projection in projections}

    async def apply(
        self, db: Db, envelope: Envelope, details: bytes, batches: AsyncIterator[Sequence[bytes]]
    ) -> None:
        first = envelope.entries[0]
        change = Change(
            envelope.entity_id,
            envelope.revision,
            moment(envelope.time),
            first.actor,
            unpack(first.event),
            details,
            batches,
            envelope.entries,
        )
        await self._projections[envelope.entity_kind].apply(db, change)

    async def advance(self, db: Db, envelope: Envelope, stored: bytes, sequence: int) -> Head:
        """Note that the envelope is applied, and add its entries to the audit trail."""
        entity = Entity(envelope.entity_kind, envelope.entity_id)
        head = Head(envelope.revision, sequence, sha256(stored).digest(), moment(envelope.time))
        describe = self._projections[entity.kind].describe
        audited = [
            (
                event_id(self._service, sequence, index),
                entry.event.TypeName().rpartition(".")[2],
                entry.actor.id,
                entry.actor.name,
                entry.target.type,
                entry.target.id,
                entry.target.project_id,
                entry.request_id,
                describe(unpack(entry.event)),
            )
            for index, entry in enumerate(envelope.entries)
        ]
        await db.execute(
            SQL["advance_entity"],
            *entity,
            str(entity),
            *head[:4],
            envelope.receipt.key or None,
            envelope.receipt.SerializeToString() or None,
            *(zip(*audited, strict=True) if audited else [()] * _AUDIT_COLUMNS),
        )
        if envelope.HasField("erasure"):
            everything = envelope.erasure.everything
            await db.execute(SQL["note_erasure"], *entity, head.revision, everything)
            if everything:
                await self._delete_rows(db, entity)
        return head

    async def catch_up(self, db: Db, entity: Entity) -> str | None:
        """Apply what the tables lack. If the log is damaged, halt the entity and return why."""
        damage = await self._replay(db, entity, from_scratch=False)
        if damage:
            await db.execute(SQL["halt_entity"], *entity, damage)
        return damage

    async def rebuild(self, db: Db, entity: Entity) -> str | None:
        """Make the entity's rows again. If the log is damaged, keep the old ones and return why."""
        return await self._replay(db, entity, from_scratch=True)

    async def _replay(self, db: Db, entity: Entity, *, from_scratch: bool) -> str | None:
        erasures = Erasures(self._journal, self._content, entity)
        try:
            async with erasures.unless_overtaken(), db.transaction():
                head = await lock(db, entity)
                known_revision = head.revision
                if from_scratch or await self._journal.next_of(entity, head.sequence):
                    await erasures.read(lambda: db.execute("SELECT"))
                # Rows from before an erasure do not fit the rewritten chunks that would follow.
                if from_scratch or erasures.rewritten_at > head.revision:
                    await self._forget(db, entity)
                    head = await lock(db, entity)
                await self._apply_after(db, entity, head, known_revision, erasures)
        except (*OUTAGES, Fatal):
            raise
        except Exception as error:
            log.exception("an entity cannot be replayed", entity=str(entity))
            # Other errors may quote what users wrote, and this text reaches callers.
            return str(error) if isinstance(error, Damaged) else f"{type(error).__name__} in replay"
        return None

    async def _delete_rows(self, db: Db, entity: Entity) -> None:
        if statement := self._projections[entity.kind].forget:
            await db.execute(statement, entity.id)

    async def _forget(self, db: Db, entity: Entity) -> None:
        await self._delete_rows(db, entity)
        await db.execute(SQL["forget_entity"], *entity, str(entity))

    async def _apply_after(
        self, db: Db, entity: Entity, head: Head, known_revision: int, erasures: Erasures
    ) -> None:
        async for stored, envelope in self._journal.envelopes(entity, head.sequence):
            if (envelope.revision, envelope.previous_digest) != (head.revision + 1, head.digest):
                raise Damaged(
                    f"message {stored.sequence} of {self._journal.name}"
                    f" does not follow revision {head.revision}"
                )
            await erasures.require_known(envelope)
            if envelope.entries and not erasures.has_emptied(envelope):
                details = await erasures.details(envelope)
                await self.apply(db, envelope, details, erasures.batches(envelope))
            head = await self.advance(db, envelope, stored.data, stored.sequence)
            REPLAYED.labels(entity.kind).inc()
        if head.revision < known_revision:
            raise Damaged(f"{self._journal.name} ends before revision {known_revision}")
