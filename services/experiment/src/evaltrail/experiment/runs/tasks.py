"""The RPC that tells a worker what a slice still needs."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core.errors import Conflict, NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.scanning import PAGE_BYTES_MAX, budgeted
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.experiment.catalog.lookup import find_experiment, find_run
from evaltrail.experiment.evaluators.domain import is_pairwise
from evaltrail.experiment.rows.table import own_row_of
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.base_outputs import add_base_outputs
from evaltrail.experiment.runs.items import item_count_of, list_items, row_for
from evaltrail.experiment.runs.reading import read_run, read_state
from evaltrail.experiment.runs.reuse import Reuse
from evaltrail.experiment.runs.settling import is_settled
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.reading import MeasurementReader


def _within_budget(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    while size < PAGE_BYTES_MAX and (row := next(rows, None)) is not None:
        size += row.ByteSize()
        yield row


class TaskService:
    def __init__(self, store: Store, peers: Peers, measurements: MeasurementReader) -> None:
        self._store = store
        self._peers = peers
        self._measurements = measurements

    async def list_tasks(self, call: Call, request: api.ListTasksRequest) -> api.ListTasksResponse:
        id_ = (await find_run(self._store, call, request.slice.run_id)).id
        index, cursor, response = request.slice.index, request.cursor, api.ListTasksResponse()
        async with self._store.reading() as db:
            run, state = await read_run(db, id_), await read_state(db, id_)
            if not cursor.is_among_items:
                await _add_pending(db, run, state, index, cursor.position, response)
        if not response.tasks and await self._lacks_rows(run, state, cursor):
            items = domain.share(item_count_of(run), index, state.slice_count)
            start = cursor if cursor.is_among_items else api.TaskCursor(is_among_items=True)
            await self._add_missing(call, run, items, start, response, state[index].attempt)
        if run.reuse_outputs:
            async with self._store.reading() as db:
                reuse = await Reuse.among_earlier_runs(db, run)
                await reuse.fill([task.row for task in response.tasks if not task.row.output])
        await self._add_base_outputs(call, run, response.tasks)
        return response

    async def _lacks_rows(self, run: Run, state: domain.RunState, cursor: api.TaskCursor) -> bool:
        if state.before or domain.has_every_row(run):
            return False
        return cursor.is_among_items or not await is_settled(self._store, self._measurements, run)

    async def _add_missing(
        self,
        call: Call,
        run: Run,
        items: range,
        at: api.TaskCursor,
        response: api.ListTasksResponse,
        attempt: int,
    ) -> None:
        limit = min(len(items) - at.items_done, max(1, _page_size(run) // run.repetitions))
        skip = 0 if at.items_cursor else items.start
        page = await list_items(self._peers, call, run, limit, at.items_cursor, skip)
        every = (row_for(item, n + 1) for item in page.items for n in range(run.repetitions))
        rows = list(_within_budget(islice(every, at.position, None)))
        given, done = at.position + len(rows), at.items_done + len(page.items)
        if given < len(page.items) * run.repetitions:
            response.cursor.CopyFrom(at)
            response.cursor.position = given
        elif done < len(items):
            if not page.next_cursor:
                raise Conflict(
                    "some of its items have been erased; start it again, with reuseOutputs"
                )
            response.cursor.CopyFrom(
                api.TaskCursor(is_among_items=True, items_cursor=page.next_cursor, items_done=done)
            )
        stored = set()
        if attempt > 1:
            found = await self._store.fetch(SQL["find_row_ids"], run.id, [row.id for row in rows])
            stored = {record[0] for record in found}
        names = [each.name for each in run.evaluators]
        for row in rows:
            if row.id not in stored:
                response.tasks.add(row=row, scores=names)

    async def _add_base_outputs(self, call: Call, run: Run, tasks: Sequence[api.Task]) -> None:
        pairwise = {each.name for each in run.evaluators if is_pairwise(each)}
        if wanting := [task for task in tasks if pairwise.intersection(task.scores)]:
            with contextlib.suppress(NotFound):  # Without their base, those judges skip.
                base = await find_experiment(self._store, call, run.base_experiment_id)
                async with self._store.snapshot() as db:
                    await add_base_outputs(db, await self._measurements.read(db, base.id), wanting)


def _page_size(run: Run) -> int:
    """Outputs from other runs are added after a page is cut, so such pages are kept short."""
    return 50 if run.reuse_outputs or any(map(is_pairwise, run.evaluators)) else 500


async def _add_pending(
    db: Db,
    run: Run,
    state: domain.RunState,
    index: int,
    after: int,
    response: api.ListTasksResponse,
) -> None:
    query = budgeted(SQL["list_pending_rows"])
    for record in await db.fetch(query, run.id, index, after, _page_size(run)):
        row = own_row_of(record)
        row.expected = record["expected"]  # A reviewer may have corrected it.
        if not row.output:
            row.ClearField("metrics")  # Those of a failed call.
        scores = record["names"] or [each.name for each in run.evaluators]
        now = [name for name in scores if name in (state.rescoring or scores)]
        response.tasks.add(row=row, scores=now, deferred=set(scores) - set(now), exists=True)
        response.cursor.position = record["position"]
