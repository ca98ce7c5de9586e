"""The RPCs that list, explain and follow a service's own events."""

from collections.abc import Iterable
from contextlib import aclosing
from datetime import datetime
from hashlib import sha256

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core import jsontext
from evaltrail.core.audit.events import address_of, as_seen_by, event_id, is_withheld
from evaltrail.core.audit.fields import as_object
from evaltrail.core.audit.past import Past, read_envelopes
from evaltrail.core.audit.sql import SQL
from evaltrail.core.audit.stories import Stories, Story
from evaltrail.core.errors import Conflict, Forbidden, NotFound
from evaltrail.core.log.journal import unpack
from evaltrail.core.log.streams import Stored
from evaltrail.core.paging import Int64, cursor_at, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import PAGE_BYTES_MAX
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment_in, timestamp
from evaltrail.events.v1.envelope_pb2 import Envelope

_ENVELOPES_PER_READ = 128
_DIGEST_BYTES = 8


def _place(stored: Stored, entries: int) -> api.JournalPlace:
    digest = sha256(stored.data).digest()[:_DIGEST_BYTES]
    return api.JournalPlace(sequence=stored.sequence, entries=entries, digest=digest)


class Trail:
    def __init__(
        self, service: str, store: Store, projections: Iterable[Projection], stories: Stories
    ) -> None:
        self._service = service
        self._store = store
        self._describers = {each.kind: each.describe for each in projections}
        self._stories = stories

    async def list_journal_events(
        self, call: Call, request: api.ListJournalEventsRequest
    ) -> api.ListJournalEventsResponse:
        query = request.query
        found = await self._store.search(
            SQL["list_events"],
            await call.projects(query.project_id or "*"),
            *(query.entity_id, query.actor, query.type, query.request_id),
            *(moment_in(query, "since"), moment_in(query, "until")),
            *(read_cursor(query.cursor, tuple[datetime, str]) or (None, None)),
            page_size(query.limit) + 1,
        )
        events = (
            api.AuditEvent(
                id=row["id"],
                time=timestamp(row["time"]),
                type=row["type"],
                actor=Actor(id=row["actor_id"], name=row["actor_name"]),
                entity_type=row["target_type"],
                entity_id=row["target_id"],
                project_id=row["project_id"],
                request_id=row["request_id"],
                summary=row["summary"],
            )
            for row in found
        )
        return api.ListJournalEventsResponse(events=[as_seen_by(e, call.caller) for e in events])

    def event_in(self, envelope: Envelope, sequence: int, index: int) -> api.AuditEvent:
        entry = envelope.entries[index]
        event = unpack(entry.event)
        return api.AuditEvent(
            id=event_id(self._service, sequence, index),
            time=envelope.time,
            type=event.DESCRIPTOR.name,
            actor=entry.actor,
            entity_type=entry.target.type,
            entity_id=entry.target.id,
            project_id=entry.target.project_id,
            request_id=entry.request_id,
            summary=self._describers[envelope.entity_kind](event),
        )

    async def _is_applied(self, sequence: int) -> bool:
        return bool((await self._store.fetch(SQL["is_applied"], sequence))[0][0])

    async def _head(self, wanted: int) -> int:
        """A caller can name any sequence. Only the tables show that a node without it lags."""
        head = await self._store.journal.head()
        if head < wanted and await self._is_applied(wanted):
            return await self._store.journal.head(at_least=wanted)
        return head

    async def _find(self, call: Call, id_: str) -> tuple[api.AuditEvent, Past]:
        address = address_of(id_)
        is_reached = address.sequence <= await self._head(address.sequence)
        stored = await self._store.journal.get(address.sequence) if is_reached else None
        envelope = Envelope.FromString(stored.data if stored else b"")
        if not (
            address.service == self._service
            and address.entry < len(envelope.entries)
            and call.caller.sees(envelope.entries[address.entry].target.project_id)
        ):
            raise NotFound.of("event", id_)
        event = self.event_in(envelope, address.sequence, address.entry)
        if is_withheld(event, call.caller):
            raise Forbidden(f"an event about a {event.entity_type} needs the admin role")
        # A stream can tell of an event before its command has committed.
        if not await self._is_applied(address.sequence):
            await self._store.following.refresh()
        self._store.require_whole(envelope.entity_kind, envelope.entity_id)
        return event, Past(self._store, address, envelope)

    async def get_journal_event(
        self, call: Call, request: api.GetJournalEventRequest
    ) -> api.GetJournalEventResponse:
        query = request.query
        event, past = await self._find(call, query.event_id)
        size, (last,) = page_size(query.limit), read_cursor(query.cursor, tuple[Int64]) or (0,)
        story, details = self._stories.get(type(past.event), Story()), as_object(past.event)
        if story.note:
            details |= as_object(story.note.FromString((await past.own()).details))
        found = api.GetAuditEventResponse(event=event, details=jsontext.encode(details))
        if story.changes:
            bytes_left = PAGE_BYTES_MAX
            async with aclosing(story.changes(past, last, size + 1)) as changes:
                async for position, change in changes:
                    bytes_left -= change.ByteSize()
                    if len(found.changes) == size or (found.changes and bytes_left < 0):
                        found.next_cursor = cursor_at(last) or ""
                        break
                    found.changes.append(change)
                    last = position
        found.erased = past.is_erased
        return api.GetJournalEventResponse(found=found)

    async def read_journal(
        self, _call: Call, request: api.ReadJournalRequest
    ) -> api.ReadJournalResponse:
        """From the journal, which has one order. The tables take events in any, and can be lost."""
        journal, after = self._store.journal, request.after
        head, is_placed = await self._head(after.sequence), request.HasField("after")
        start = after.sequence if is_placed else head
        end = min(head, start + _ENVELOPES_PER_READ)
        found = await read_envelopes(journal, range(max(start, 1), end + 1))
        if after.sequence and not (found and _place(found[0], after.entries) == after):
            raise Conflict(
                f"{journal.name} does not hold what this cursor has seen: it is of another"
                " installation, or a backup has been restored. Start again without it",
                reason="CURSOR_NOT_IN_LOG",
            )
        response = api.ReadJournalResponse(has_more=end < head)
        for stored in found:
            envelope = Envelope.FromString(stored.data)
            count = len(envelope.entries)
            seen = (after.entries if is_placed else count) if stored.sequence == start else 0
            for index in range(seen, count):
                event = self.event_in(envelope, stored.sequence, index)
                response.events.add(event=event, place=_place(stored, index + 1))
            response.place.CopyFrom(_place(stored, count))
        return response
