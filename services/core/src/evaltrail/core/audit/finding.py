"""The RPC that finds a text in what events say themselves, apart from their records."""

import asyncio
from datetime import datetime

from evaltrail.api.v1.audit_pb2 import AuditEvent
from evaltrail.api.v1.erasure_pb2 import FindEventsRequest, FindEventsResponse
from evaltrail.core.audit.events import address_of
from evaltrail.core.audit.past import Past, read_envelopes
from evaltrail.core.audit.sql import SQL
from evaltrail.core.audit.stories import Stories
from evaltrail.core.audit.trail import Trail
from evaltrail.core.finding import Needle
from evaltrail.core.paging import page, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Envelope

_PAGE_EVENTS = 5000
_EVENTS_AT_ONCE = 16


class EventFinder:
    def __init__(self, store: Store, trail: Trail, stories: Stories) -> None:
        self._store = store
        self._trail = trail
        self._skipped = [t.DESCRIPTOR.name for t, story in stories.items() if story.is_all_records]

    async def find_events(self, call: Call, request: FindEventsRequest) -> FindEventsResponse:
        query, response = request.query, FindEventsResponse()
        needle = Needle(query.text)
        listed = await self._store.search(
            SQL["list_events_to_search"],
            await call.projects(query.project_id),
            self._skipped,
            *(read_cursor(query.cursor, tuple[datetime, str]) or (None, None)),
            _PAGE_EVENTS + 1,
        )
        events, cursor = page(listed, _PAGE_EVENTS, tuple)
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            ids = [each["id"] for each in events[start : start + _EVENTS_AT_ONCE]]
            matches = await asyncio.gather(*(self._match(needle, id_) for id_ in ids))
            response.found.events.extend(filter(None, matches))
        if cursor:
            response.found.next_cursor = cursor
        return response

    async def _match(self, needle: Needle, id_: str) -> AuditEvent | None:
        address = address_of(id_)
        (stored,) = await read_envelopes(self._store.journal, [address.sequence])
        envelope = Envelope.FromString(stored.data)
        # Protobuf keeps a string as its UTF-8, so neither need be parsed.
        entry = envelope.entries[address.entry]
        said = [entry.event.value, entry.actor.name.encode(), entry.request_id.encode()]
        if envelope.details and not envelope.HasField("erasure"):
            said.append((await Past(self._store, address, envelope).own()).details)
        if needle.is_in(list(filter(needle.may_be_in, said))):
            return self._trail.event_in(envelope, address.sequence, address.entry)
        return None
