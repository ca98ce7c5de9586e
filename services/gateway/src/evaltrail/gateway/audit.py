"""The audit trail: the services' journals, merged by time."""

import asyncio

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.core.paging import page, page_size
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, JOURNAL_HOSTS, Peers
from evaltrail.core.times import moment


class AuditService:
    def __init__(self, peers: Peers) -> None:
        self._journals = [JournalServiceStub(peers[host]) for host in JOURNAL_HOSTS]

    async def list_audit_events(
        self, call: Call, request: api.ListAuditEventsRequest
    ) -> api.ListAuditEventsResponse:
        query = api.ListJournalEventsRequest(query=request)
        parts = await asyncio.gather(
            *(
                journal.ListJournalEvents(query, metadata=call.metadata, timeout=CALL_SECONDS_MAX)
                for journal in self._journals
            )
        )
        merged = [event for part in parts for event in part.events]
        merged.sort(
            key=lambda event: (event.time.seconds, event.time.nanos, event.id), reverse=True
        )
        events, cursor = page(merged, page_size(request.limit), lambda e: (moment(e.time), e.id))
        return api.ListAuditEventsResponse(events=events, next_cursor=cursor)
