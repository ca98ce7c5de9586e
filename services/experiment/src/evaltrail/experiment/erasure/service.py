"""The RPCs that find a text in rows, and erase rows."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.erasure_pb2 import FindTextRequest, FindTextResponse
from evaltrail.core.finding import Needle, search_page
from evaltrail.core.limits import check_ids
from evaltrail.core.log.streams import Entity
from evaltrail.core.quotes import QUOTE
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.erasing import Eraser
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment
from evaltrail.events.v1.envelope_pb2 import Positions
from evaltrail.events.v1.experiment_pb2 import FeedbackAdded, RowsErased
from evaltrail.experiment.catalog.lookup import Listed, find_experiment
from evaltrail.experiment.erasure.projection import plan_for
from evaltrail.experiment.evaluators.domain import is_pairwise
from evaltrail.experiment.projection import EXPERIMENT
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.ending import fail_run
from evaltrail.experiment.runs.reading import read_runs, read_state
from evaltrail.experiment.sql import SQL

_CLOCKS_DIFFER_MAX = timedelta(minutes=1)
_STOPPED = "an erasure took data that it was using; start it again, with reuseOutputs"


class RowErasure:
    def __init__(self, store: Store, eraser: Eraser) -> None:
        self._store = store
        self._eraser = eraser

    async def find_text(self, call: Call, request: FindTextRequest) -> FindTextResponse:
        query, response = request.query, FindTextResponse()
        needle, project_id = Needle(query.text), await call.projects(query.project_id)
        experiments = await self._store.search(SQL["list_searchable"], project_id, query.cursor)
        async for experiment_id, name in search_page(experiments, response.found):
            ids, entity = set[str](), Entity(EXPERIMENT.kind, experiment_id)
            async for event, records in self._eraser.read_all(call, entity):
                if isinstance(event, FeedbackAdded):
                    ids.update(each.id for each in needle.among(records, api.Feedback))
                else:
                    ids.update(each.id for each in needle.among(records, api.Row))
            # Tombstones are in the log alone.
            for id_, _ in await self._store.fetch(SQL["find_row_places"], experiment_id, list(ids)):
                response.found.rows.add(id=id_, experiment_id=experiment_id, experiment_name=name)
        return response

    async def erase_rows(self, call: Call, request: api.EraseRowsRequest) -> api.EraseRowsResponse:
        experiment = await find_experiment(
            self._store, call, request.experiment_id, or_deleted=True
        )
        ids = check_ids(request.ids)
        if await self._store.fetch(SQL["find_row_ids"], experiment.id, ids):
            await self._stop_readers(call, experiment)
        return await self._erase(call, experiment, ids)

    async def erase_item_rows(
        self, call: Call, request: api.EraseItemRowsRequest
    ) -> api.EraseItemRowsResponse:
        call, item_ids = call.without_idempotency(), check_ids(request.item_ids)
        found = await self._store.search(
            SQL["list_experiments_of_dataset"], request.dataset_id, call.reach
        )
        experiments, response = [Listed(*row) for row in found], api.EraseItemRowsResponse()
        for run in await self._unfinished_runs(moment(request.erased_at) + _CLOCKS_DIFFER_MAX):
            if run in experiments:
                await fail_run(self._store, call, run, _STOPPED)
        for experiment in experiments:
            rows = await self._store.fetch(SQL["find_item_row_ids"], experiment.id, item_ids)
            # The item whose call ended a run has no row, but the run's error may quote it.
            has_quote = bool(await self._store.fetch(SQL["find_quote"], experiment.id, QUOTE))
            if rows or has_quote:
                await self._erase(call, experiment, [id_ for (id_,) in rows], has_quote=has_quote)
                response.erased_row_count += len(rows)
        return response

    async def _unfinished_runs(self, begun_before: datetime | None = None) -> list[Listed]:
        runs = await self._store.fetch(SQL["list_unfinished_runs"])
        return [
            Listed(run["id"], run["project_id"], api.SOURCE_RUN)
            for run in runs
            if begun_before is None or run["created_at"] < begun_before
        ]

    async def _stop_readers(self, call: Call, experiment: Listed) -> None:
        """The runs whose workers may hold its rows, and would write them back."""
        unfinished = {run.id: run for run in await self._unfinished_runs()}
        async with self._store.reading() as db:
            runs = await read_runs(db, list(unfinished))
            datasets = [run.dataset_id for run in await read_runs(db, [experiment.id])]
        for run in runs:
            is_judged_beside = run.base_experiment_id == experiment.id and any(
                map(is_pairwise, run.evaluators)
            )
            may_reuse = run.reuse_outputs and run.dataset_id in datasets
            if run.id == experiment.id or is_judged_beside or may_reuse:
                await fail_run(
                    self._store, call.without_idempotency(), unfinished[run.id], _STOPPED
                )

    async def _erase(
        self, call: Call, experiment: Listed, ids: Sequence[str], *, has_quote: bool = False
    ) -> api.EraseRowsResponse:
        async def erase(turn: Turn) -> api.EraseRowsResponse:
            places = await turn.db.fetch(SQL["find_row_places"], experiment.id, ids)
            if places or has_quote:
                if experiment.source == api.SOURCE_RUN:  # It may have been retried meanwhile.
                    domain.require_ended(await read_state(turn.db, experiment.id))
                await turn.record(
                    entry(call, RowsErased(count=len(places)), experiment.target),
                    details=Positions(positions=[place["position"] for place in places]),
                )
            known = {place["id"] for place in places}
            return api.EraseRowsResponse(missing=[id_ for id_ in ids if id_ not in known])

        return await self._eraser.erase(call, experiment.entity, plan_for(ids), erase)
