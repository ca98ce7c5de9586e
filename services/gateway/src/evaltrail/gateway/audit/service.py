"""The RPCs that list, explain and export events."""

import asyncio
from collections.abc import AsyncIterator

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.core.audit.events import address_of, is_withheld
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.exports.files import export
from evaltrail.core.exports.recording import recorded
from evaltrail.core.paging import PAGE_SIZE_MAX, page, page_size
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import ALL_PROJECTS
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, Peers
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.events.v1.export_pb2 import AuditExported
from evaltrail.gateway.audit import exporting
from evaltrail.gateway.audit.types import known_type

_EXPORT_PAGE_SIZE = 2000
# They go into the journal.
_FILTERS_BYTES_MAX = 4096


def in_time_order(event: api.AuditEvent) -> tuple[int, int, str]:
    return event.time.seconds, event.time.nanos, event.id


class AuditService:
    def __init__(self, store: Store, peers: Peers) -> None:
        self._store = store
        self._journals = {host: JournalServiceStub(peers[host]) for host in JOURNAL_HOSTS}

    async def list_audit_events(
        self, call: Call, request: api.ListAuditEventsRequest
    ) -> api.ListAuditEventsResponse:
        request.type = known_type(request.type)
        query = api.ListJournalEventsRequest(query=request)
        parts = await asyncio.gather(
            *(ask(call, journal.ListJournalEvents, query) for journal in self._journals.values())
        )
        merged = sorted((e for part in parts for e in part.events), key=in_time_order, reverse=True)
        events, cursor = page(merged, page_size(request.limit), lambda e: (moment(e.time), e.id))
        return api.ListAuditEventsResponse(events=events, next_cursor=cursor)

    async def get_audit_event(
        self, call: Call, request: api.GetAuditEventRequest
    ) -> api.GetAuditEventResponse:
        journal = self._journals.get(address_of(request.event_id).service)
        if journal is None:
            raise NotFound.of("event", request.event_id)
        query = api.GetJournalEventRequest(query=request)
        return (await ask(call, journal.GetJournalEvent, query)).found

    async def export_audit_events(
        self, call: Call, request: api.ExportAuditEventsRequest
    ) -> AsyncIterator[api.ExportAuditEventsResponse]:
        project_id = await call.projects(request.project_id or ALL_PROJECTS) or ALL_PROJECTS
        request.type = known_type(request.type)
        given = {field.name: value for field, value in request.ListFields()}
        filters = api.ListAuditEventsRequest(
            **{name: given[name] for name in given.keys() - {"format", "values"}}
        )
        if filters.ByteSize() > _FILTERS_BYTES_MAX:
            raise Invalid(f"the filters are longer than the limit of {_FILTERS_BYTES_MAX:,} bytes")
        event = AuditExported(format=request.format, filters=filters, with_values=request.values)
        columns = exporting.COLUMNS + exporting.VALUE_COLUMNS * request.values
        batches = self._records(call, filters, with_values=request.values)
        parts = export("audit", request.format, columns, batches)
        target = Target(type="audit", project_id=project_id)
        async for part in recorded(self._store, call, event, target, parts):
            yield api.ExportAuditEventsResponse(part=part)

    async def _records(
        self, call: Call, query: api.ListAuditEventsRequest, *, with_values: bool
    ) -> AsyncIterator[list[dict[str, str]]]:
        query.limit = _EXPORT_PAGE_SIZE
        while True:
            found = await self.list_audit_events(call, query)
            if with_values:
                for event in found.events:
                    async for records in self._records_with_values(call, event):
                        yield records
            else:
                yield list(map(exporting.record_of, found.events))
            if not found.next_cursor:
                return
            query.cursor = found.next_cursor

    async def _records_with_values(
        self, call: Call, event: api.AuditEvent
    ) -> AsyncIterator[list[dict[str, str]]]:
        if is_withheld(event, call.caller):
            yield [exporting.record_of(event)]
            return
        query = api.GetAuditEventRequest(event_id=event.id, limit=PAGE_SIZE_MAX)
        while True:
            found = await self.get_audit_event(call, query)
            yield list(exporting.records_of(found, is_first=not query.cursor))
            if not found.next_cursor:
                return
            query.cursor = found.next_cursor
