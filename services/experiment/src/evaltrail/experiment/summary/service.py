"""The RPC that summarises an experiment."""

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.experiment.catalog.lookup import find_experiment
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.measurements import read_measurements
from evaltrail.experiment.summary.summary import summarise


class SummaryService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get_summary(
        self, call: Call, request: api.GetSummaryRequest
    ) -> api.GetSummaryResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        ((details, default_base_id),) = await self._store.fetch(SQL["choose_base"], experiment.id)
        base_id = request.compare_to or default_base_id
        if base_id:
            await find_experiment(self._store, call, base_id)
        async with self._store.snapshot() as db:
            new = await read_measurements(db, experiment.id)
            base = await read_measurements(db, base_id) if base_id else None
        summary = summarise(new, base, api.Experiment.FromString(details).lower_is_better)
        summary.MergeFrom(api.Summary(experiment_id=experiment.id, base_experiment_id=base_id))
        return api.GetSummaryResponse(summary=summary)
