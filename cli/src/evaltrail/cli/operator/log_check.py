"""Checking one service's journal and content against their own digests, and against a seal."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256

from google.protobuf.message import DecodeError

from evaltrail.cli.operator.findings import RESTORE, RESTORE_SEALED, Report, disputed
from evaltrail.cli.operator.reading import chunks_in, patiently, windows
from evaltrail.cli.operator.seals import JournalDigest, Mark
from evaltrail.core.errors import Damaged, Fatal
from evaltrail.core.log.content import Content
from evaltrail.core.log.erasures import Erasures
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity, Stored
from evaltrail.events.v1.envelope_pb2 import ChunkRef, Envelope

_CHUNKS_AT_ONCE = 8


@dataclass(slots=True)
class Link:
    """An envelope's place in its entity's chain."""

    revision: int = 0
    sequence: int = 0
    digest: bytes = b""


class LogCheck:
    def __init__(
        self, journal: Journal, content: Content, applied: Mapping[Entity, Link], report: Report
    ) -> None:
        """`applied` is what the tables took for each entity's last envelope, a moment ago."""
        self.journal = journal
        self.content = content
        self.digest = JournalDigest()
        self.head = 0
        self.chains: dict[Entity, Link] = {}
        self.damaged: set[Entity] = set()
        self._applied = applied
        self._report = report
        self._erasures: dict[Entity, Erasures] = {}
        self._room = asyncio.Semaphore(_CHUNKS_AT_ONCE)

    async def run(self, sealed: Mark | None, advance: Callable[[int, int], None]) -> None:
        if await self.journal.exists():
            known = max((link.sequence for link in self._applied.values()), default=0)
            self.head = await patiently(self.journal.head)(
                max(known, sealed.length if sealed else 0)
            )
        last, at_seal = 0, None
        async for window in windows(self.journal, 0, self.head):
            envelopes = []
            for stored in window:
                self._note_gap(last, stored.sequence)
                last = stored.sequence
                self.digest.add(stored)
                if sealed and last == sealed.length:
                    at_seal = self.digest.mark
                if envelope := self._follow(stored):
                    envelopes.append(envelope)
                    if sealed and last > sealed.length and envelope.HasField("erasure"):
                        self._report.erasures_since_seal += 1
            await asyncio.gather(*map(self._check_content, envelopes))
            advance(last, self.head)
        self._note_gap(last, self.head + 1)
        if sealed and at_seal != sealed:
            self._note_broken_seal(sealed)
        for entity, applied in self._applied.items():
            reached = self.chains.get(entity, Link()).revision
            if reached < applied.revision and entity not in self.damaged:
                self._dispute(entity, applied, f"the log ends at revision {reached}")

    def _note_gap(self, before: int, after: int) -> None:
        if after > before + 1:
            name, first, last = self.journal.name, before + 1, after - 1
            which = f"message {first}" if first == last else f"messages {first} to {last}"
            self._report.add(f"{name} has lost {which}", RESTORE, stream=name, message=first)

    def _note_broken_seal(self, sealed: Mark) -> None:
        name = self.journal.name
        problem = (
            f"{name} has been cut short: it ends at {self.head}, and was sealed at {sealed.length}"
            if self.head < sealed.length
            else f"the first {sealed.length} messages of {name} are not those that were sealed"
        )
        self._report.add(problem, RESTORE_SEALED, stream=name)

    def _follow(self, stored: Stored) -> Envelope | None:
        """The envelope, if it can be read."""
        entity, self._report.envelopes = stored.entity, self._report.envelopes + 1
        before = self.chains.get(entity, Link())
        link = Link(before.revision + 1, stored.sequence, sha256(stored.data).digest())
        self.chains[entity] = link
        try:
            envelope = Envelope.FromString(stored.data)
        except DecodeError:
            envelope = Envelope()
        if (envelope.entity_kind, envelope.entity_id) != entity:
            self._break(entity, link, "is not an envelope of this entity")
            return None
        if (envelope.revision, envelope.previous_digest) != (link.revision, before.digest):
            link.revision = envelope.revision
            earlier = f"revision {before.revision}, which is message {before.sequence}"
            self._break(entity, link, f"does not follow {earlier if before.revision else 'any'}")
        applied = self._applied.get(entity, Link())
        if applied.revision == link.revision and applied != link and entity not in self.damaged:
            self._dispute(entity, applied, f"the log has another at message {link.sequence}")
        return envelope

    def _break(self, entity: Entity, link: Link, problem: str) -> None:
        self.damaged.add(entity)
        name = self.journal.name
        problem = f"message {link.sequence} of {name} {problem}"
        self._report.add(
            problem, RESTORE, entity, link.revision, stream=name, message=link.sequence
        )

    def _dispute(self, entity: Entity, applied: Link, instead: str) -> None:
        self.damaged.add(entity)
        name = self.journal.name
        self._report.add(
            f"the tables have this revision from message {applied.sequence} of {name},"
            f" but {instead}",
            disputed(self._report.service),
            entity,
            applied.revision,
            stream=name,
            message=applied.sequence,
        )

    async def _check_content(self, envelope: Envelope) -> None:
        entity = Entity(envelope.entity_kind, envelope.entity_id)
        for chunk in chunks_in(envelope):
            async with self._room:
                damage = await self._damage_in(entity, envelope, chunk)
            if damage:
                self.damaged.add(entity)
                problem, message = damage
                place = (entity, envelope.revision)
                self._report.add(
                    problem, RESTORE, *place, stream=self.content.name, message=message
                )

    @patiently
    async def _damage_in(
        self, entity: Entity, envelope: Envelope, chunk: ChunkRef
    ) -> tuple[str, int | None] | None:
        """An entity's erasures are read only when a chunk is not there, and may be why."""
        known = self._erasures.get(entity) or Erasures(self.journal, self.content, entity)
        while current := known.current(envelope, [chunk]):
            try:
                async for _ in self.content.read(current):
                    self._report.chunks += 1
                return None
            except (Damaged, Fatal) as error:
                problem = str(error).partition(";")[0]
            try:
                latest = await Erasures(self.journal, self.content, entity).read()
            except (Damaged, Fatal, DecodeError):
                latest = known
            if latest.revision == known.revision:
                return problem, next(iter(current[0].sequences), None)
            known = self._erasures[entity] = latest
        return None
