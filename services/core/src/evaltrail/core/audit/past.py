"""One event and those that led up to it, read from the log."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from evaltrail.api.v1.audit_pb2 import AuditChange
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.audit.events import Address, address_of, event_id
from evaltrail.core.audit.sql import SQL
from evaltrail.core.errors import Damaged
from evaltrail.core.log.erasures import Erasures
from evaltrail.core.log.journal import Journal, unpack
from evaltrail.core.log.streams import Entity, Stored
from evaltrail.core.store.erasing import Aliases
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment
from evaltrail.events.v1.envelope_pb2 import Envelope

_ENVELOPES_AT_ONCE = 64
_CHUNKS_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Step:
    """One entry, with its content as erasures have left it."""

    id: str
    event: Message
    target_id: str
    actor: Actor
    time: datetime
    details: bytes
    records: Sequence[bytes]
    # An erasure has changed its details, or taken all its content.
    is_cut: bool


async def read_envelopes(journal: Journal, sequences: Sequence[int]) -> list[Stored]:
    found = await asyncio.gather(*map(journal.get, sequences))
    if None in found:
        raise Damaged(f"message {sequences[found.index(None)]} of {journal.name} is missing")
    return [each for each in found if each]


class Past:
    def __init__(self, store: Store, address: Address, envelope: Envelope) -> None:
        self.store = store
        self.entity = Entity(envelope.entity_kind, envelope.entity_id)
        self.event = unpack(envelope.entries[address.entry].event)
        self.target = envelope.entries[address.entry].target
        # Whether any of what the event held has been found to be erased.
        self.is_erased = False
        self.id = event_id(*address)
        self._address = address
        self._envelope = envelope
        self._erasures: dict[Entity, Erasures] = {}

    async def erasures(self, entity: Entity) -> Erasures:
        if entity not in self._erasures:
            self._erasures[entity] = await self.store.erasures(entity)
        return self._erasures[entity]

    async def is_tombstone(self, id_: str) -> bool:
        return id_.startswith(Aliases.PREFIX) and (await self.erasures(self.entity)).revision > 0

    def erased(self, object_type: str, id_: str = "") -> AuditChange:
        """What stands for a change whose values are gone."""
        self.is_erased = True
        return AuditChange(object_type=object_type, id=id_, erased=True)

    async def own(self, count: Callable[[Any], int] | None = None) -> Step:
        """Without `count`, which says how many records an event has, it gets none."""
        steps = await self._steps(self._address.sequence, self._envelope, count)
        self.is_erased |= steps[self._address.entry].is_cut
        return steps[self._address.entry]

    async def records(self) -> AsyncIterator[bytes]:
        """All of its envelope's, which may be too many to hold at once."""
        erasures = await self.erasures(self.entity)
        async with erasures.unless_overtaken():
            async for batch in erasures.batches(self._envelope):
                for record in batch:
                    yield record

    async def earlier(
        self,
        types: Iterable[type[Message]],
        count: Callable[[Any], int] | None = None,
        *,
        in_entity: bool = False,
        since: datetime | None = None,
    ) -> AsyncIterator[Step]:
        """The events about the same thing, or else in the same entity, oldest first."""
        ids = await self.earlier_ids(types, in_entity=in_entity, since=since)
        async for step in self.steps(ids, count):
            yield step

    async def earlier_ids(
        self,
        types: Iterable[type[Message]],
        *,
        in_entity: bool = False,
        since: datetime | None = None,
    ) -> list[str]:
        about = (None, str(self.entity)) if in_entity else (self.target.id, None)
        names = [each.DESCRIPTOR.name for each in types]
        ((ids,),) = await self.store.search(
            SQL["list_earlier_events"], self.id, names, *about, since
        )
        return list(ids)

    async def steps(
        self, ids: Sequence[str], count: Callable[[Any], int] | None = None
    ) -> AsyncIterator[Step]:
        wanted = set(ids)
        sequences = iter(dict.fromkeys(address_of(each).sequence for each in ids))
        while batch := list(islice(sequences, _ENVELOPES_AT_ONCE)):
            stored = await read_envelopes(self.store.journal, batch)
            envelopes = {each.sequence: Envelope.FromString(each.data) for each in stored}
            for entity in {each.entity for each in stored}:
                await self.erasures(entity)  # Once, and not by each of the reads below.
            for group in _groups(envelopes):
                reads = (self._steps(each, envelopes[each], count) for each in group)
                for steps in await asyncio.gather(*reads):
                    for step in steps:
                        if step.id in wanted:
                            yield step

    async def _steps(
        self, sequence: int, envelope: Envelope, count: Callable[[Any], int] | None
    ) -> list[Step]:
        erasures = await self.erasures(Entity(envelope.entity_kind, envelope.entity_id))
        async with erasures.unless_overtaken():
            details = await erasures.details(envelope)
            records = [r async for rs in erasures.batches(envelope) for r in rs] if count else []
        is_cut = erasures.current(envelope, envelope.details) != list(envelope.details) or (
            erasures.has_emptied(envelope) and bool(envelope.records)
        )
        steps, start = [], 0
        for index, entry in enumerate(envelope.entries):
            event = unpack(entry.event)
            end = start + count(event) if count and len(envelope.entries) > 1 else len(records)
            id_, time = event_id(self._address.service, sequence, index), moment(envelope.time)
            own = records[start:end]
            steps.append(Step(id_, event, entry.target.id, entry.actor, time, details, own, is_cut))
            start = end
        return steps


def _groups(envelopes: dict[int, Envelope]) -> Iterable[list[int]]:
    """Small envelopes are read together, and large ones alone, so that memory stays bounded."""
    group, chunks = list[int](), 0
    for sequence, envelope in envelopes.items():
        group.append(sequence)
        chunks += len(envelope.records) + len(envelope.details)
        if chunks >= _CHUNKS_AT_ONCE:
            yield group
            group, chunks = [], 0
    yield group
