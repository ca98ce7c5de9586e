"""An entity's content as its erasures have left it."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Self

from evaltrail.core.errors import Damaged, Unavailable
from evaltrail.core.log.content import Content
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity
from evaltrail.events.v1.envelope_pb2 import ChunkRef, Envelope, Replacement

_ENVELOPES_PER_PULSE = 100


def ledger_of(entity: Entity) -> Entity:
    """Where its replacements are kept. Every erasure writes there before its envelope."""
    return Entity(f"{entity.kind}-erasures", entity.id)


class Overtaken(Unavailable):
    """The work stood on content that has since changed."""


def _overtaken() -> Overtaken:
    return Overtaken("an erasure changed the content meanwhile; try again")


class Erasures:
    def __init__(self, journal: Journal, content: Content, entity: Entity) -> None:
        self._journal = journal
        self._content = content
        self._entity = entity
        self._replacements: dict[bytes, ChunkRef] = {}
        # Of the last erasure, and of the last that changed what an envelope holds. 0 for none.
        self.revision = self.rewritten_at = 0
        self.content_head = 0
        self.is_everything = False

    async def read(self, pulse: Callable[[], Awaitable[object]] | None = None) -> Self:
        """`pulse` is awaited now and then, to keep a caller's transaction from looking idle."""
        if await self._content.next_of(ledger_of(self._entity), 0):
            await self._walk(pulse)
        return self

    async def _walk(self, pulse: Callable[[], Awaitable[object]] | None = None) -> None:
        async for _, envelope in self._journal.envelopes(self._entity):
            if pulse and envelope.revision % _ENVELOPES_PER_PULSE == 0:
                await pulse()
            if envelope.HasField("erasure"):
                await self._note(envelope)

    async def _note(self, envelope: Envelope) -> None:
        self.revision, self.content_head = envelope.revision, envelope.erasure.content_head
        if envelope.erasure.everything:
            self.is_everything, self.rewritten_at = True, envelope.revision
        async for records in self._content.read(envelope.erasure.replacements):
            for replacement in map(Replacement.FromString, records):
                self._replacements[replacement.digest] = replacement.by
                self.rewritten_at = envelope.revision

    async def require_known(self, envelope: Envelope) -> None:
        """An erasure is unknown if it came after `read`, or if the content's node lagged then."""
        if envelope.HasField("erasure") and envelope.revision > self.revision:
            for chunk in envelope.erasure.replacements:  # Their loss is damage, and will not pass.
                await self._content.read_chunk(chunk)
            raise _overtaken()

    def has_emptied(self, envelope: Envelope) -> bool:
        return self.is_everything and envelope.revision < self.rewritten_at

    def current(self, envelope: Envelope, chunks: Iterable[ChunkRef]) -> list[ChunkRef]:
        """What now stands for these chunks of the envelope."""
        found = []
        for chunk in () if self.has_emptied(envelope) else chunks:
            while chunk.digest in self._replacements:
                chunk = self._replacements[chunk.digest]
            if chunk.digest:
                found.append(chunk)
        return found

    def sequences(self, envelope: Envelope) -> list[int]:
        """The messages of the content stream that the envelope still needs."""
        chunks = (*envelope.details, *envelope.records, *envelope.receipt.response)
        return [each for chunk in self.current(envelope, chunks) for each in chunk.sequences]

    async def details(self, envelope: Envelope) -> bytes:
        return await self._content.read_one(self.current(envelope, envelope.details))

    def batches(self, envelope: Envelope) -> AsyncIterator[Sequence[bytes]]:
        return self._content.read(self.current(envelope, envelope.records))

    @contextlib.asynccontextmanager
    async def unless_overtaken(self) -> AsyncIterator[None]:
        """Tells damage from a chunk that went in an erasure which `read` did not see."""
        try:
            yield
        except Damaged:
            now = Erasures(self._journal, self._content, self._entity)
            await now._walk()  # Whatever the ledger says, since its node may lag.
            if now.revision > self.revision:
                raise _overtaken() from None
            raise
