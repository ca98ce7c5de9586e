"""The RPCs that list and export rows."""

import math
from collections.abc import AsyncIterator, Callable, Hashable
from functools import partial

from asyncpg import Record
from cachetools import LRUCache

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.common_pb2 import EXPORT_FORMAT_CSV, EXPORT_FORMAT_XLSX
from evaltrail.core.exports.files import export
from evaltrail.core.exports.recording import recorded
from evaltrail.core.limits import MEGABYTE, REQUEST_RECORDS_MAX, check_count
from evaltrail.core.paging import Int64, cursor_at, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import budgeted, read_page, scan
from evaltrail.core.searching import Search
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1.export_pb2 import ExperimentExported
from evaltrail.experiment.catalog.lookup import find_experiment
from evaltrail.experiment.catalog.service import read_experiment
from evaltrail.experiment.erasure.numbering import read_numbering, require_numbering
from evaltrail.experiment.rows import exporting, ordering
from evaltrail.experiment.rows.table import row_of
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.computing import computed
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.reading import MeasurementReader

ORDERS_BYTES_MAX = 32 * MEGABYTE

Keep = Callable[[Record], bool]


def _bytes_of(order: ordering.Order) -> int:
    return 4096 + order.keys.nbytes + order.positions.nbytes


class RowReader:
    def __init__(self, store: Store, measurements: MeasurementReader) -> None:
        self._store = store
        self._measurements = measurements
        self._orders = LRUCache[Hashable, ordering.Order](ORDERS_BYTES_MAX, _bytes_of)

    async def list_rows(self, call: Call, request: api.ListRowsRequest) -> api.ListRowsResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        search, tags = Search(request.q, request.metadata), set(request.tag)

        def is_found(row: Record) -> bool:
            values = (row["input"], row["output"], row["expected"], row["error"])
            own_tags = row["tags"] or ()
            return tags.issubset(own_tags) and search.finds(
                row["metadata"], values, (row["id"], *own_tags)
            )

        keep = is_found if search or tags else None
        numbering, _, request.cursor = request.cursor.rpartition(".")
        if not request.cursor:
            numbering = await read_numbering(self._store, experiment.id)
        if ordering.needs_numbers(request):
            rows, cursor = await self._page_by_numbers(experiment.id, request, keep)
        else:
            (after,) = read_cursor(request.cursor, tuple[Int64]) or (0,)
            query = budgeted(SQL["list_rows"])
            fetch = partial(
                self._store.search, query, experiment.id, list(tags) or None, search.patterns
            )
            rows, last = await read_page(fetch, after, page_size(request.limit), keep)
            cursor = cursor_at(last)
        if request.cursor:
            require_numbering(await read_numbering(self._store, experiment.id), numbering)
        response = api.ListRowsResponse(next_cursor=cursor and f"{numbering}.{cursor}")
        for row in rows:
            row_of(row, response.rows.add)
        return response

    async def _page_by_numbers(
        self, experiment_id: str, request: api.ListRowsRequest, keep: Keep | None
    ) -> tuple[list[Record], str | None]:
        after = read_cursor(request.cursor, tuple[float, Int64]) or (-math.inf, 0)
        async with self._store.snapshot() as db:
            measured = await self._measurements.read(db, experiment_id)
            order = await self._order(measured, ordering.Wanted.by(request))

            async def fetch(rank: int, limit: int) -> list[Record]:
                wanted = order.positions[rank : rank + limit].tolist()
                return await db.fetch(budgeted(SQL["pick_rows"]), experiment_id, wanted, rank)

            start = order.rank_after(*after)
            rows, last_rank = await read_page(fetch, start, page_size(request.limit), keep)
        return rows, None if last_rank is None else cursor_at(*order.place_of(last_rank))

    async def _order(self, rows: Measurements, wanted: ordering.Wanted) -> ordering.Order:
        """Remembered, so that further pages do not sort every row again."""
        key = (rows.experiment_id, rows.state, wanted)
        order = self._orders.get(key) or await computed(len(rows), ordering.order_of, rows, wanted)
        if _bytes_of(order) <= ORDERS_BYTES_MAX:
            self._orders[key] = order
        return order

    async def find_rows(self, call: Call, request: api.FindRowsRequest) -> api.FindRowsResponse:
        check_count("ids", len(request.row_ids) + len(request.trace_ids))
        response = api.FindRowsResponse()
        if request.experiment_id:
            id_ = (await find_experiment(self._store, call, request.experiment_id)).id
            async with self._store.reading() as db:
                experiment = await read_experiment(db, id_)
                for row in await db.fetch(SQL["find_rows"], id_, list(request.row_ids)):
                    response.found.add(experiment=experiment, row=row_of(row))
            return response
        project_id = await call.projects(request.project_id or "*")
        for row in await self._store.fetch(
            SQL["find_rows_of_traces"], project_id, list(request.trace_ids), REQUEST_RECORDS_MAX
        ):
            experiment = api.Experiment(
                id=row["experiment_id"],
                project_id=row["project_id"],
                name=row["name"],
                source=row["source"],
                created_at=timestamp(row["created_at"]),
            )
            response.found.add(experiment=experiment, row=row_of(row))
        return response

    async def export_rows(
        self, call: Call, request: api.ExportRowsRequest
    ) -> AsyncIterator[api.ExportRowsResponse]:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        is_flat = request.format in (EXPORT_FORMAT_CSV, EXPORT_FORMAT_XLSX)
        numbering = await read_numbering(self._store, experiment.id)

        async def fetch(after: int, limit: int) -> list[Record]:
            """No snapshot, which a slow download would hold."""
            query = budgeted(SQL["list_rows"])
            rows = await self._store.search(query, experiment.id, None, None, after, limit)
            require_numbering(await read_numbering(self._store, experiment.id), numbering)
            return rows

        batches = (
            [exporting.record_of(row, is_flat=is_flat) for row in rows]
            async for rows in scan(fetch)
        )
        parts = export(experiment.name, request.format, exporting.COLUMNS, batches)
        event = ExperimentExported(format=request.format)
        for tally in await self._store.fetch(SQL["read_tally"], experiment.id):
            event.revision, event.row_count = tally["revision"], tally["row_count"]
        async for part in recorded(self._store, call, event, experiment.target, parts):
            yield api.ExportRowsResponse(part=part)
