"""The RPCs that workers call."""

from cryptography.exceptions import InvalidTag

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.api.v1.run_pb2 import RUN_STATUS_FAILED
from evaltrail.core import jsontext
from evaltrail.core.errors import Conflict
from evaltrail.core.log.content import Records
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import Listed
from evaltrail.experiment.connections.domain import open_secrets
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.reading import read_run, read_state
from evaltrail.experiment.runs.service import find_run
from evaltrail.experiment.sql import SQL


async def record_failure(turn: Turn, call: Call, run: Listed, error: str) -> None:
    await turn.record(
        entry(call, events.RunEnded(status=RUN_STATUS_FAILED), run.target),
        details=events.RunFailure(error=error.replace("\0", "")),
    )


class WorkService:
    def __init__(self, store: Store, secrets_key: str) -> None:
        self._store = store
        self._secrets_key = secrets_key

    async def claim_slice(
        self, call: Call, request: api.ClaimSliceRequest
    ) -> api.ClaimSliceResponse:
        listed, index = await find_run(self._store, call, request.slice.run_id), request.slice.index

        async def claim(turn: Turn) -> api.ClaimSliceResponse:
            state = await read_state(turn.db, listed.id)
            claimed = domain.claim(state, index)
            if claimed.attempt > domain.ATTEMPTS_MAX:
                error = f"workers began slice {index} {domain.ATTEMPTS_MAX} times; see their logs"
                await record_failure(turn, call, listed, error)
                return api.ClaimSliceResponse()
            run = await read_run(turn.db, listed.id)
            connection = await turn.db.fetchrow(SQL["find_connection"], run.connection_id)
            if connection is None:  # The dispatcher fails the run.
                raise Conflict("the run's connection is gone", reason=domain.SLICE_ENDED)
            try:
                secrets = open_secrets(
                    self._secrets_key, run.connection_id, connection["sealed_secrets"]
                )
            except InvalidTag:
                error = (
                    "its connection was saved under another EVALTRAIL_SECRETS_KEY; save it again"
                )
                await record_failure(turn, call, listed, error)
                return api.ClaimSliceResponse()
            await turn.record(entry(call, claimed, listed.target))
            items = domain.share(run.progress.total, index, state.slice_count)
            return api.ClaimSliceResponse(
                attempt=api.Attempt(slice=request.slice, number=claimed.attempt),
                run=run,
                first_item=items.start,
                item_count=len(items),
                concurrency=len(domain.share(run.concurrency, index, state.slice_count)),
                base_url=connection["base_url"],
                secrets=secrets,
            )

        response = await self._store.execute(call, listed.entity, claim)
        if not response.HasField("attempt"):
            raise Conflict("the run has failed", reason=domain.SLICE_ENDED)
        return response

    async def find_missing_rows(
        self, _call: Call, request: api.FindMissingRowsRequest
    ) -> api.FindMissingRowsResponse:
        found = await self._store.fetch(SQL["find_row_ids"], request.run_id, list(request.row_ids))
        return api.FindMissingRowsResponse(row_ids=set(request.row_ids) - {row[0] for row in found})

    async def record_results(
        self, call: Call, request: api.RecordResultsRequest
    ) -> api.RecordResultsResponse:
        run = await find_run(self._store, call, request.attempt.slice.run_id)

        async def record(turn: Turn) -> api.RecordResultsResponse:
            domain.require_current(await read_state(turn.db, run.id), request.attempt)
            found = await turn.db.fetch(SQL["find_row_ids"], run.id, [r.id for r in request.rows])
            stored = {row[0] for row in found}
            if rows := [row for row in request.rows if row.id not in stored]:
                skipped = sum(not row.error and not row.scores for row in rows)
                if skipped:
                    skipped *= len((await read_run(turn.db, run.id)).evaluators)
                recorded = events.ResultsRecorded(count=len(rows), skipped_comparisons=skipped)
                records = Records(row.SerializeToString() for row in rows)
                await turn.record(entry(call, recorded, run.target), records=records)
            return api.RecordResultsResponse()

        return await self._store.execute(call, run.entity, record)

    async def finish_slice(
        self, call: Call, request: api.FinishSliceRequest
    ) -> api.FinishSliceResponse:
        run = await find_run(self._store, call, request.attempt.slice.run_id)

        async def finish(turn: Turn) -> api.FinishSliceResponse:
            state = await read_state(turn.db, run.id)
            domain.require_current(state, request.attempt)
            successes = (await read_run(turn.db, run.id)).progress.generated
            event = domain.finish(state, request.attempt.slice.index, successes)
            if request.error:
                await record_failure(turn, call, run, request.error)
            elif event == events.RunEnded(status=RUN_STATUS_FAILED):
                (first,) = await turn.db.fetch(SQL["list_rows"], run.id, None, None, 0, 1)
                error = f"no item succeeded; the first said: {jsontext.plain(first['error'])}"
                await record_failure(turn, call, run, error)
            else:
                await turn.record(entry(call, event, run.target))
            return api.FinishSliceResponse()

        return await self._store.execute(call, run.entity, finish)
