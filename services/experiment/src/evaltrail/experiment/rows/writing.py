"""The RPCs that write rows and feedback."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from typing import Any

from cachetools import LRUCache

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.errors import Conflict, Invalid, NotFound
from evaltrail.core.log.content import Records
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import Listed, find_experiment
from evaltrail.experiment.rows.domain import prepare_writes
from evaltrail.experiment.rows.feedback import prepare_feedback
from evaltrail.experiment.sql import SQL

# How many messages of a stream may be on their way to the log together.
STREAM_WINDOW = 16
_KNOWN_MAX = 4096

Write = asyncio.Future[api.WriteRowsResponse]


class RowWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = LRUCache[str, Listed](_KNOWN_MAX)

    async def _find(self, call: Call, experiment_id: str) -> Listed:
        """Its project and source never change. Whether it is deleted is asked with the append."""
        known = self._known.get(experiment_id)
        if known is None or not call.caller.sees(known.project_id):
            found = await find_experiment(self._store, call, experiment_id)
            known = self._known[experiment_id] = Listed(found.id, found.project_id, found.source)
        return known

    async def _checked_write(
        self, call: Call, experiment_id: str, rows: Sequence[api.Row]
    ) -> Coroutine[Any, Any, api.WriteRowsResponse]:
        async def require_listed(db: Db) -> None:
            if not await db.fetchval(SQL["is_listed"], experiment_id):
                raise NotFound.of("experiment", experiment_id)

        experiment = await self._find(call, experiment_id)
        if not rows or experiment.source == api.SOURCE_RUN:  # Neither gets as far as an append.
            await find_experiment(self._store, call, experiment_id)
        if experiment.source == api.SOURCE_RUN:
            raise Conflict(
                "the server makes a run's rows, and they take only feedback", reason="ROWS_OF_A_RUN"
            )
        ids, records = prepare_writes(rows)
        response = api.WriteRowsResponse(row_ids=ids)
        if not records:
            return asyncio.sleep(0, response)
        written = entry(call, events.RowsWritten(count=len(records)), experiment.target)
        return self._store.append(
            call, experiment.entity, written, records, response, require_listed
        )

    async def write_rows(self, call: Call, request: api.WriteRowsRequest) -> api.WriteRowsResponse:
        write = await self._checked_write(call, request.experiment_id, request.rows)
        return await write

    async def stream_rows(
        self, call: Call, requests: AsyncIterator[api.StreamRowsRequest]
    ) -> AsyncIterator[api.StreamRowsResponse]:
        if call.idempotency:
            raise Invalid("a stream takes no idempotency key; give the rows ids instead")
        under_way = asyncio.Queue[Write | Exception | None](STREAM_WINDOW)

        async def receive() -> None:
            experiment_id = ""
            try:
                async for request in requests:
                    experiment_id = request.experiment_id or experiment_id
                    write = await self._checked_write(call, experiment_id, request.rows)
                    await under_way.put(asyncio.create_task(write))
                await under_way.put(None)
            except Exception as error:  # It waits its turn behind the answers before it.
                await under_way.put(error)

        receiving = asyncio.create_task(receive())
        try:
            while (write := await under_way.get()) is not None:
                if isinstance(write, Exception):
                    raise write
                yield api.StreamRowsResponse(row_ids=(await write).row_ids)
        finally:
            receiving.cancel()

    async def add_feedback(
        self, call: Call, request: api.AddFeedbackRequest
    ) -> api.AddFeedbackResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        prepare_feedback(request.feedback)
        ids = [each.id for each in request.feedback]

        async def add(turn: Turn) -> api.AddFeedbackResponse:
            known = {row[0] for row in await turn.db.fetch(SQL["find_row_ids"], experiment.id, ids)}
            records = Records(
                each.SerializeToString() for each in request.feedback if each.id in known
            )
            if records.count:
                added = events.FeedbackAdded(count=len(known))
                await turn.record(entry(call, added, experiment.target), records=records)
            return api.AddFeedbackResponse(
                row_ids=[id_ for id_ in ids if id_ in known],
                missing=[id_ for id_ in ids if id_ not in known],
            )

        return await self._store.execute(call, experiment.entity, add)
