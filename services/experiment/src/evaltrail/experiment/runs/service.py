"""The RPCs that start, list and cancel runs."""

from collections.abc import Callable
from datetime import datetime

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN, Experiment
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.domain import check_details
from evaltrail.experiment.catalog.lookup import Listed, check_base, find_experiment, find_version
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.catalog.service import free_name
from evaltrail.experiment.connections.service import find_connection
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.preflight import preflight
from evaltrail.experiment.runs.reading import read_run, read_state, run_of
from evaltrail.experiment.sql import SQL


async def find_run(store: Store, call: Call, run_id: str) -> Listed:
    experiment = await find_experiment(store, call, run_id)
    if experiment.source != SOURCE_RUN:
        raise NotFound.of("run", run_id)
    return experiment


def _details(run: api.Run, repo_info: str) -> events.ExperimentDetails:
    """The experiment's parameters repeat the run's settings, to be shown beside any other's."""
    parameters = {"model": run.model, "prompt": run.prompt.template or None}
    shown = jsontext.encode({**parameters, **jsontext.members(run.parameters)})
    experiment = Experiment(parameters=shown, repo_info=repo_info)
    check_details(experiment)
    return events.ExperimentDetails(experiment=experiment, run=run)


class RunService:
    def __init__(self, store: Store, peers: Peers, dispatch: Callable[[], None]) -> None:
        self._store = store
        self._peers = peers
        self._dispatch = dispatch

    async def start_run(self, call: Call, request: api.StartRunRequest) -> api.StartRunResponse:
        if repeated := await self._store.first_response(call, api.StartRunResponse):
            return repeated
        run = domain.settings_of(request)
        pinned = await find_version(self._peers, call, request.dataset_id, request.dataset_version)
        async with self._store.reading() as db:
            connection = await find_connection(db, call, request.connection_id)
        if connection["project_id"] != pinned.project_id:
            raise Invalid("the connection and the dataset belong to different projects")
        await check_base(self._store, call, request.base_experiment_id, pinned.project_id)
        run.dataset_id, run.dataset_version = request.dataset_id, pinned.version.version
        item_count = min(pinned.version.item_count, run.sample.size or pinned.version.item_count)
        details = _details(run, request.repo_info)
        await preflight(self._peers, call, run, item_count)
        new = Listed(new_id("exp"), pinned.project_id, SOURCE_RUN)

        async def start(turn: Turn) -> api.StartRunResponse:
            number = await turn.db.fetchval(SQL["next_run_number"], run.dataset_id)
            name = request.name or f"{pinned.dataset_name} #{number}"
            created = events.RunCreated(
                experiment=events.ExperimentCreated(
                    experiment_id=new.id,
                    name=await free_name(turn.db, new.project_id, name),
                    dataset_id=run.dataset_id,
                    dataset_version=run.dataset_version,
                    base_experiment_id=request.base_experiment_id or None,
                ),
                number=number,
                connection_id=request.connection_id,
                item_count=item_count,
                slice_count=domain.slice_count(item_count, run.concurrency),
            )
            await turn.record(entry(call, created, new.target), details=details)
            return api.StartRunResponse(run=await read_run(turn.db, new.id))

        response = await self._store.execute(call, new.catalog, start)
        self._dispatch()
        return response

    async def list_runs(self, call: Call, request: api.ListRunsRequest) -> api.ListRunsResponse:
        project_id = await call.projects(request.project_id or ("*" if request.dataset_id else ""))
        self._store.require_whole(CATALOG.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[datetime, str]) or (None, None)
        found = await self._store.search(
            SQL["list_runs"], None, project_id, request.dataset_id, request.name, *after, size + 1
        )
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        return api.ListRunsResponse(runs=map(run_of, rows), next_cursor=cursor)

    async def get_run(self, call: Call, request: api.GetRunRequest) -> api.GetRunResponse:
        run = await find_run(self._store, call, request.run_id)
        async with self._store.reading() as db:
            return api.GetRunResponse(run=await read_run(db, run.id))

    async def cancel_run(self, call: Call, request: api.CancelRunRequest) -> api.CancelRunResponse:
        run = await find_run(self._store, call, request.run_id)

        async def cancel(turn: Turn) -> api.CancelRunResponse:
            if ended := domain.cancel(await read_state(turn.db, run.id)):
                await turn.record(entry(call, ended, run.target))
            return api.CancelRunResponse(run=await read_run(turn.db, run.id))

        return await self._store.execute(call, run.entity, cancel)
