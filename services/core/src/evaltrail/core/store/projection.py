"""What a service provides for each kind of entity: events in, rows out."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from google.protobuf.message import Message

from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Damaged
from evaltrail.core.store.sql import Db
from evaltrail.events.v1.envelope_pb2 import Entry

_LARGE_BATCH_CHUNKS = 8


@dataclass(frozen=True, slots=True)
class Change:
    """One envelope, as a projection sees it both live and in a replay."""

    entity_id: str
    revision: int
    time: datetime
    actor: Actor
    # The first entry's. Entries that share an envelope differ only in their records.
    event: Message
    details: bytes
    batches: AsyncIterator[Sequence[bytes]]
    # For an event that stands once for each of several targets.
    entries: Sequence[Entry] = ()

    async def large_batches(self) -> AsyncIterator[Sequence[bytes]]:
        records, chunks = list[bytes](), 0
        async for batch in self.batches:
            records += batch
            chunks += 1
            if chunks % _LARGE_BATCH_CHUNKS == 0:
                yield records
                records = []
        if records:
            yield records


@dataclass(frozen=True, slots=True)
class Projection:
    kind: str
    # Reads only the change and its own entity's rows, and has no effect outside the database.
    apply: Callable[[Db, Change], Awaitable[None]]
    # One line for the audit trail.
    describe: Callable[[Message], str]
    # The statement that deletes all rows of the entity $1. None if the kind has no tables.
    forget: str | None
    # By "table.column", the messages that it serializes and that can hold a map. Equal ones differ
    # in their bytes from one process to the next, so `verify` compares them parsed.
    with_maps: Mapping[str, type[Message]] = field(default_factory=dict)


def unknown_event(event: Message) -> Damaged:
    return Damaged(f"this release does not know the event {event.DESCRIPTOR.full_name}")
