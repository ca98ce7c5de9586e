"""The RPCs that give an ended run more work."""

from collections.abc import Sequence

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.core.errors import Conflict, Invalid
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import find_run
from evaltrail.experiment.catalog.service import read_experiment
from evaltrail.experiment.evaluators.domain import is_comparer, is_judge
from evaltrail.experiment.evaluators.service import check_evaluator_count
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.dispatcher import Dispatcher
from evaltrail.experiment.runs.planning import Planner, models_of, unpriced
from evaltrail.experiment.runs.preflight import cannot_keep_max_cost
from evaltrail.experiment.runs.reading import read_run, read_state
from evaltrail.experiment.runs.settings import max_cost_of
from evaltrail.experiment.sql import SQL


class Reopening:
    def __init__(self, store: Store, planner: Planner, dispatcher: Dispatcher) -> None:
        self._store = store
        self._planner = planner
        self._dispatcher = dispatcher

    async def retry_run(self, call: Call, request: api.RetryRunRequest) -> api.RetryRunResponse:
        listed, max_cost = await find_run(self._store, call, request.run_id), max_cost_of(request)

        async def retry(turn: Turn) -> api.RetryRunResponse:
            state, run = await read_state(turn.db, listed.id), await read_run(turn.db, listed.id)
            domain.require_ended(state)
            if run.progress.erased and not domain.has_every_row(run):
                raise Conflict(
                    "its missing rows cannot be told from its erased ones;"
                    " start a new run, with reuseOutputs",
                    reason="ROWS_ERASED",
                )
            await self._check_calls(call, run, models_of(run), max_cost)
            retried = events.RunRetried(
                max_cost=max_cost,
                scores=[each.name for each in run.evaluators],
                slice_count=state.slice_count,
            )
            await turn.record(entry(call, retried, listed.target))
            return api.RetryRunResponse(run=await read_run(turn.db, listed.id))

        response = await self._store.execute(call, listed.entity, retry)
        self._dispatcher.hurry()
        return response

    async def rescore_run(
        self, call: Call, request: api.RescoreRunRequest
    ) -> api.RescoreRunResponse:
        listed, max_cost = await find_run(self._store, call, request.run_id), max_cost_of(request)
        if not (request.evaluator_ids or request.evaluators):
            raise Invalid('give "evaluatorIds" or "evaluators" to score with')

        async def rescore(turn: Turn) -> api.RescoreRunResponse:
            state, run = await read_state(turn.db, listed.id), await read_run(turn.db, listed.id)
            domain.require_ended(state)
            if not run.progress.generated:
                raise Conflict("the run has no outputs to score", reason="NO_OUTPUTS")
            base_id = (
                request.base_experiment_id
                or (await read_experiment(turn.db, run.id)).base_experiment_id
            )
            names = await self._planner.add_evaluators(call, run, request, base_id)
            if request.base_experiment_id not in ("", run.base_experiment_id) or base_id == run.id:
                raise Invalid(
                    "only a run's first pairwise judge can choose another run as its base"
                )
            check_evaluator_count(len(run.evaluators))
            added = [each for each in run.evaluators if each.name in names]
            await self._check_calls(call, run, [j for j in added if is_judge(j)], max_cost)
            lacking = await turn.db.fetchval(SQL["count_outputs_without_expected"], run.id)
            if lacking == run.progress.generated and any(map(is_comparer, added)):
                raise Invalid(
                    "no row has an expected output to compare with", reason="NO_EXPECTED_OUTPUT"
                )
            rescored = events.RunRescored(
                max_cost=max_cost,
                scores=names,
                skipped_comparisons=lacking * sum(map(is_comparer, run.evaluators)),
                slice_count=state.slice_count,
            )
            details = api.Run(
                evaluators=run.evaluators, base_experiment_id=run.base_experiment_id or None
            )
            await turn.record(entry(call, rescored, listed.target), details=details)
            return api.RescoreRunResponse(run=await read_run(turn.db, listed.id))

        response = await self._store.execute(call, listed.entity, rescore)
        self._dispatcher.hurry()
        return response

    async def _check_calls(
        self,
        call: Call,
        run: api.Run,
        models: Sequence[api.Run | Evaluator],
        max_cost: float | None,
    ) -> None:
        connections = await self._planner.connections(call, run, models)
        limit = max_cost or run.max_cost
        if not (models and limit):
            return
        if why := "; ".join(unpriced(models, connections)):
            raise cannot_keep_max_cost(why)
        if limit <= run.cost or (run.stop_cause == api.STOP_CAUSE_COST and limit <= run.max_cost):
            raise Conflict(
                f'the run has spent ${run.cost:.4g} of ${limit:g}; give a higher "maxCost"',
                reason="MAX_COST_REACHED",
            )
