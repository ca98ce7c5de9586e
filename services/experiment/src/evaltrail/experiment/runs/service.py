"""The RPCs that start, read and cancel runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import datetime
from typing import TypeVar

import msgspec

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN, Experiment
from evaltrail.core import jsontext
from evaltrail.core.errors import NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.domain import check_details
from evaltrail.experiment.catalog.lookup import Listed, find_experiment, find_run
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.catalog.service import free_name
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.dispatcher import Dispatcher
from evaltrail.experiment.runs.ending import record_ending
from evaltrail.experiment.runs.items import item_count_of
from evaltrail.experiment.runs.planning import Planner
from evaltrail.experiment.runs.preflight import survey
from evaltrail.experiment.runs.reading import read_run, read_runs, read_state
from evaltrail.experiment.sql import SQL

WATCH_INTERVAL_SECONDS = 0.1
# For this long after each of a run's last steps, its end is looked for more often.
WATCH_END_SECONDS = 0.5
# A watcher hears at least this often, so that no proxy takes its stream for idle.
WATCH_SILENCE_SECONDS_MAX = 15

Started = TypeVar("Started", api.StartRunResponse, api.StartScheduledRunResponse)


def _details(run: api.Run, repo_info: str) -> events.ExperimentDetails:
    """The experiment's parameters repeat the run's settings, to be shown beside any other's."""
    prompt = (
        msgspec.Raw(run.prompt.messages) if run.prompt.messages else run.prompt.template or None
    )
    shown = jsontext.encode(
        {"model": run.model, "prompt": prompt, **jsontext.members(run.parameters)}
    )
    details = events.ExperimentDetails(
        experiment=Experiment(parameters=shown, repo_info=repo_info), run=run
    )
    details.run.ClearField("progress")
    check_details(details.experiment)
    return details


class RunService:
    def __init__(
        self, store: Store, peers: Peers, planner: Planner, dispatcher: Dispatcher
    ) -> None:
        self._store = store
        self._peers = peers
        self._planner = planner
        self._dispatcher = dispatcher

    async def start_run(self, call: Call, request: api.StartRunRequest) -> api.StartRunResponse:
        return await self._start(call, request, api.StartRunResponse)

    async def start_scheduled_run(
        self, call: Call, request: api.StartScheduledRunRequest
    ) -> api.StartScheduledRunResponse:
        schedule, run = request.schedule, request.run
        for base_id in request.bases:
            with contextlib.suppress(NotFound):
                if not run.base_experiment_id:
                    run.base_experiment_id = (await find_experiment(self._store, call, base_id)).id
        call = call.acting_as(schedule)
        return await self._start(call, run, api.StartScheduledRunResponse, schedule.id)

    async def _start(
        self,
        call: Call,
        request: api.StartRunRequest,
        response_type: type[Started],
        schedule_id: str | None = None,
    ) -> Started:
        if repeated := await self._store.first_response(call, response_type):
            return repeated
        plan = await self._planner.plan(call, request)
        run, details = plan.run, _details(plan.run, request.repo_info)
        surveyed = await survey(self._peers, call, plan, is_whole=False)
        if problem := next(surveyed.problems(), None):
            raise problem
        new, item_count = Listed(new_id("exp"), run.project_id, SOURCE_RUN), item_count_of(run)

        async def start(turn: Turn) -> Started:
            number = await turn.db.fetchval(SQL["next_run_number"], run.dataset_id)
            name = request.name or f"{plan.dataset_name} #{number}"
            created = events.RunCreated(
                experiment=events.ExperimentCreated(
                    experiment_id=new.id,
                    name=await free_name(turn.db, new.project_id, name),
                    dataset_id=run.dataset_id,
                    dataset_version=run.dataset_version,
                    base_experiment_id=run.base_experiment_id or None,
                ),
                number=number,
                connection_id=run.connection_id,
                item_count=item_count,
                slice_count=domain.slice_count(run, item_count),
                schedule_id=schedule_id,
            )
            await turn.record(entry(call, created, new.target), details=details)
            return response_type(run=await read_run(turn.db, new.id))

        response = await self._store.execute(call, new.catalog, start)
        self._dispatcher.hurry()
        return response

    async def preflight_run(
        self, call: Call, request: api.PreflightRunRequest
    ) -> api.PreflightRunResponse:
        plan = await self._planner.plan(call, request.run)
        return (await survey(self._peers, call, plan, is_whole=True)).report()

    async def _read(self, ids: list[str]) -> list[api.Run]:
        async with self._store.reading() as db:
            runs = await read_runs(db, ids)
        for run in runs:
            if not (domain.has_ended(run.status) or self._dispatcher.has_workers):
                run.warning = "no worker is alive; the run goes on when one starts"
        return runs

    async def list_runs(self, call: Call, request: api.ListRunsRequest) -> api.ListRunsResponse:
        is_narrow = request.dataset_id or request.schedule_id
        project_id = await call.projects(request.project_id or ("*" if is_narrow else ""))
        self._store.require_whole(CATALOG.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[datetime, str]) or (None, None)
        filters = (project_id, request.dataset_id, request.name, request.schedule_id)
        found = await self._store.search(SQL["list_runs"], *filters, *after, size + 1)
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        runs = await self._read([row["id"] for row in rows])
        return api.ListRunsResponse(runs=runs, next_cursor=cursor)

    async def get_run(self, call: Call, request: api.GetRunRequest) -> api.GetRunResponse:
        (run,) = await self._read([(await find_run(self._store, call, request.run_id)).id])
        return api.GetRunResponse(run=run)

    async def watch_run(
        self, call: Call, request: api.WatchRunRequest
    ) -> AsyncIterator[api.WatchRunResponse]:
        clock, sent, sent_at = asyncio.get_running_loop().time, None, 0.0
        while True:
            await call.keyring.authenticate(call.api_key)  # It may be revoked meanwhile.
            run = (await self.get_run(call, api.GetRunRequest(run_id=request.run_id))).run
            if run != sent or clock() - sent_at > WATCH_SILENCE_SECONDS_MAX:
                yield api.WatchRunResponse(run=run)
                sent, sent_at = run, clock()
            if domain.has_ended(run.status):
                return
            is_nearly_done = run.progress.total - run.progress.evaluated <= 2 * run.concurrency
            has_just_moved = clock() - sent_at < WATCH_END_SECONDS
            await asyncio.sleep(
                WATCH_INTERVAL_SECONDS / (5 if is_nearly_done and has_just_moved else 1)
            )

    async def cancel_run(self, call: Call, request: api.CancelRunRequest) -> api.CancelRunResponse:
        run = await find_run(self._store, call, request.run_id)

        async def cancel(turn: Turn) -> api.CancelRunResponse:
            if ending := domain.cancel(await read_state(turn.db, run.id)):
                await record_ending(turn, call, run, ending)
            return api.CancelRunResponse(run=await read_run(turn.db, run.id))

        return await self._store.execute(call, run.entity, cancel)
