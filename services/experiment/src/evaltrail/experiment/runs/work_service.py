"""The RPCs with which a worker takes a slice, reports on it and ends it."""

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.api.v1.common_pb2 import Strings
from evaltrail.api.v1.connection_pb2 import Connection
from evaltrail.api.v1.run_pb2 import STOP_CAUSE_VERDICT, Run
from evaltrail.core import jsontext
from evaltrail.core.errors import Conflict
from evaltrail.core.log.content import Records
from evaltrail.core.quotes import NO_SUCCESS
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import find_run
from evaltrail.experiment.connections.stored import Unusable, Vault
from evaltrail.experiment.evaluators.domain import is_comparer
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.ending import record_ending
from evaltrail.experiment.runs.planning import models_of
from evaltrail.experiment.runs.reading import read_run, read_state
from evaltrail.experiment.runs.settling import is_settled, is_time_to_look
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.reading import MeasurementReader


def _recorded(run: Run, request: api.RecordResultsRequest) -> events.ResultsRecorded:
    outputs = [result.row for result in request.results if result.row.output]
    uncompared = sum(not result.has_expected for result in request.results if result.row.output)
    return events.ResultsRecorded(
        count=len({result.row.id for result in request.results}),
        skipped_comparisons=uncompared * sum(map(is_comparer, run.evaluators)),
        index=request.attempt.slice.index,
        batch=request.batch,
        cost=request.cost,
        reused_outputs=sum(bool(row.reused_from) for row in outputs),
    )


class WorkService:
    def __init__(self, store: Store, vault: Vault, measurements: MeasurementReader) -> None:
        self._store = store
        self._vault = vault
        self._measurements = measurements

    async def _connections(self, db: Db, run: Run) -> list[api.OpenConnection]:
        """Those that can still be opened. The worker fails the run if it needs another."""
        self._store.require_whole(CONNECTION.kind, run.project_id)
        opened = []
        for id_ in dict.fromkeys(each.connection_id for each in models_of(run)):
            row = await db.fetchrow(SQL["find_connection"], id_)
            try:
                if row is None:
                    whose = "its" if id_ == run.connection_id else "a judge's"
                    raise Unusable(f"{whose} connection has been deleted")
                opened.append(self._vault.open(row))
            except Unusable as error:
                opened.append(api.OpenConnection(connection=Connection(id=id_), problem=str(error)))
        return opened

    async def claim_slice(
        self, call: Call, request: api.ClaimSliceRequest
    ) -> api.ClaimSliceResponse:
        listed, index = await find_run(self._store, call, request.slice.run_id), request.slice.index

        async def claim(turn: Turn) -> api.ClaimSliceResponse:
            state = await read_state(turn.db, listed.id)
            claimed = domain.claim(state, index)
            if isinstance(claimed, domain.Ending):
                await record_ending(turn, call, listed, claimed)
                return api.ClaimSliceResponse()
            run = await read_run(turn.db, listed.id)
            await turn.record(entry(call, claimed, listed.target))
            return api.ClaimSliceResponse(
                attempt=api.Attempt(slice=request.slice, number=claimed.attempt),
                run=run,
                concurrency=len(domain.share(run.concurrency, index, state.slice_count)),
                connections=await self._connections(turn.db, run),
                budget=domain.budget(run, state),
            )

        response = await self._store.execute(call, listed.entity, claim)
        if not response.HasField("attempt"):
            raise Conflict("the run has failed", reason=domain.SLICE_ENDED)
        return response

    async def record_results(
        self, call: Call, request: api.RecordResultsRequest
    ) -> api.RecordResultsResponse:
        listed = await find_run(self._store, call, request.attempt.slice.run_id)
        async with self._store.reading() as db:
            run = await read_run(db, listed.id)
            response = api.RecordResultsResponse(connections=await self._connections(db, run))

        async def record(turn: Turn) -> api.RecordResultsResponse:
            state = await read_state(turn.db, listed.id)
            is_new = request.batch > state[request.attempt.slice.index].batch
            if is_new and request.cost and domain.is_late(state, request.attempt):
                del request.results[:]  # An ended run's rows stay as they are, but money was spent.
            else:
                domain.require_current(state, request.attempt)
            if is_new and (request.results or request.cost):
                awaited = {result.row.id: result.awaited for result in request.results}
                names = {id_: Strings(values=each) for id_, each in awaited.items() if each}
                await turn.record(
                    entry(call, _recorded(run, request), listed.target),
                    details=events.AwaitedScores(names=names),
                    records=Records(result.row.SerializeToString() for result in request.results),
                )
            return response

        await self._store.execute(call, listed.entity, record)
        if domain.has_ended(run.status):
            raise Conflict("the run has ended", reason=domain.SLICE_ENDED)
        rows = run.progress.generated + run.progress.failed
        if is_time_to_look(rows, rows + len(request.results)):
            response.is_settled = await is_settled(self._store, self._measurements, run)
        return response

    async def finish_slice(
        self, call: Call, request: api.FinishSliceRequest
    ) -> api.FinishSliceResponse:
        listed = await find_run(self._store, call, request.attempt.slice.run_id)
        index = request.attempt.slice.index

        async def finish(turn: Turn) -> api.FinishSliceResponse:
            state = await read_state(turn.db, listed.id)
            domain.require_current(state, request.attempt)
            if not request.error and not state.is_last(index):
                await turn.record(entry(call, events.SliceFinished(index=index), listed.target))
                return api.FinishSliceResponse()
            run = await read_run(turn.db, listed.id)
            if request.error:
                ending = domain.failure(request.error)
            elif run.progress.failed and not run.progress.generated:
                (first,) = await turn.db.fetch(SQL["list_rows"], run.id, None, None, 0, 1)
                said = jsontext.plain(first["error"])
                ending = domain.failure(f"{NO_SUCCESS}; the first said: {said}")
            else:
                ending = domain.ending(state, run, is_out_of_money=request.is_out_of_money)
            # Rows that a retry has redone can unsettle a verdict. Then the slice is offered again.
            is_verdict = ending.stop_cause == STOP_CAUSE_VERDICT and not state.before
            if not is_verdict or await is_settled(self._store, self._measurements, run):
                await record_ending(turn, call, listed, ending)
            return api.FinishSliceResponse()

        return await self._store.execute(call, listed.entity, finish)
