"""One event and those that led up to it, read from the log."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.audit.events import Address, address_of, event_id
from evaltrail.core.audit.sql import SQL
from evaltrail.core.errors import Damaged
from evaltrail.core.log.journal import Journal, unpack
from evaltrail.core.log.streams import Entity, Stored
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
        # Whether any of the event's own content that has been asked for is gone.
        self.is_erased = False
        self._address = address
        self._envelope = envelope

    async def own(self, count: Callable[[Any], int] | None = None) -> Step:
        """Without `count`, which says how many records an event has, it gets none."""
        steps = await self._steps(self._address.sequence, self._envelope, count)
        return steps[self._address.entry]

    async def earlier(
        self,
        types: Iterable[type[Message]],
        count: Callable[[Any], int] | None = None,
        *,
        in_entity: bool = False,
        since: datetime | None = None,
    ) -> AsyncIterator[Step]:
        """The events about the same thing, or else in the same entity, oldest first."""
        own_id = event_id(*self._address)
        about = (None, str(self.entity)) if in_entity else (self.target.id, None)
        names = [each.DESCRIPTOR.name for each in types]
        ((ids,),) = await self.store.search(
            SQL["list_earlier_events"], own_id, names, *about, since
        )
        sequences = iter(dict.fromkeys(address_of(each).sequence for each in ids))
        while batch := list(islice(sequences, _ENVELOPES_AT_ONCE)):
            stored = await read_envelopes(self.store.journal, batch)
            envelopes = {each.sequence: Envelope.FromString(each.data) for each in stored}
            for group in _groups(envelopes):
                reads = (self._steps(each, envelopes[each], count) for each in group)
                for steps in await asyncio.gather(*reads):
                    for step in steps:
                        if step.id < own_id:
                            yield step

    async def _steps(
        self, sequence: int, envelope: Envelope, count: Callable[[Any], int] | None
    ) -> list[Step]:
        content = self.store.content
        details = await content.read_one(envelope.details)
        chunks = envelope.records if count else ()
        records = [record async for batch in content.read(chunks) for record in batch]
        steps, start = [], 0
        for index, entry in enumerate(envelope.entries):
            event = unpack(entry.event)
            is_shared = count and len(envelope.entries) > 1
            end = start + count(event) if count and is_shared else len(records)
            id_, time = event_id(self._address.service, sequence, index), moment(envelope.time)
            steps.append(
                Step(id_, event, entry.target.id, entry.actor, time, details, records[start:end])
            )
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
