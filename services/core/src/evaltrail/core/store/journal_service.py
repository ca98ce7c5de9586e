"""The RPCs on a service's own journal: its part of the audit trail, and rebuilding."""

from collections.abc import AsyncIterator
from datetime import datetime

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.paging import page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.sql import SQL
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment, timestamp


class JournalService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def list_journal_events(
        self, call: Call, request: api.ListJournalEventsRequest
    ) -> api.ListJournalEventsResponse:
        query = request.query
        found = await self._store.search(
            SQL["list_audit_events"],
            await call.projects(query.project_id or "*"),
            query.entity_id,
            query.actor,
            query.type,
            moment(query.since) if query.HasField("since") else None,
            moment(query.until) if query.HasField("until") else None,
            *(read_cursor(query.cursor, tuple[datetime, str]) or (None, None)),
            page_size(query.limit) + 1,
        )
        return api.ListJournalEventsResponse(
            events=[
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
            ]
        )

    async def rebuild(
        self, _call: Call, _request: api.RebuildRequest
    ) -> AsyncIterator[api.RebuildResponse]:
        async for done, total, damage in self._store.rebuild():
            yield api.RebuildResponse(done=done, total=total, damage=damage)
