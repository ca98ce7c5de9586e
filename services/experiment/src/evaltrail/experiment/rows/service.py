"""The RPCs that write and read rows."""

from functools import partial

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.errors import Conflict
from evaltrail.core.paging import Int64, cursor_at, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import budgeted, read_page
from evaltrail.core.store.commands import entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import find_experiment
from evaltrail.experiment.rows.domain import prepare_writes
from evaltrail.experiment.rows.table import fields_of
from evaltrail.experiment.sql import SQL


class RowService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def write_rows(self, call: Call, request: api.WriteRowsRequest) -> api.WriteRowsResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        if experiment.source == api.SOURCE_RUN:
            raise Conflict("the server makes the rows of a run", reason="ROWS_OF_A_RUN")
        ids, records = prepare_writes(request.rows)
        response = api.WriteRowsResponse(row_ids=ids)
        if not records:
            return response
        written = entry(call, events.RowsWritten(count=len(records)), experiment.target)
        return await self._store.append(call, experiment.entity, written, records, response)

    async def list_rows(self, call: Call, request: api.ListRowsRequest) -> api.ListRowsResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        size = page_size(request.limit)
        (after,) = read_cursor(request.cursor, tuple[Int64]) or (0,)
        fetch = partial(self._store.fetch, budgeted(SQL["list_rows"]), experiment.id)
        rows, last = await read_page(fetch, after, size)
        response = api.ListRowsResponse(next_cursor=cursor_at(last))
        for row in rows:
            response.rows.add(**fields_of(row))
        return response
