"""The RPCs that create and list experiments."""

from collections.abc import Callable
from datetime import datetime

from asyncpg import Record

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.run_pb2 import RUN_STATUS_COMPLETED, RunStatus
from evaltrail.core.errors import Invalid, NameTaken, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name
from evaltrail.core.paging import offset_of, page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp, timestamp_if
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog import domain
from evaltrail.experiment.catalog.lookup import Listed, check_base, find_experiment, find_version
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.runs.reading import read_run
from evaltrail.experiment.sql import SQL


def _experiment(row: Record) -> api.Experiment:
    experiment = api.Experiment(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        source=row["source"],
        dataset_id=row["dataset_id"],
        dataset_version=row["dataset_version"],
        base_experiment_id=row["base_experiment_id"],
        parameters="{}",
        metadata="{}",
        repo_info="null",
        row_count=row["row_count"],
        error_count=row["error_count"],
        erased_row_count=row["erased_count"] or None,
        created_at=timestamp(row["created_at"]),
        erase_at=timestamp_if(row["erase_at"]),
    )
    experiment.MergeFromString(row["details"])
    return experiment


async def read_experiment(db: Db, experiment_id: str) -> api.Experiment:
    (row,) = await db.fetch(
        SQL["list_experiments"], experiment_id, None, "", "", 0, None, "", None, None, 0, 1, False
    )
    return _experiment(row)


async def why_unfinished(db: Db, experiment: api.Experiment) -> str | None:
    if experiment.source == api.SOURCE_RUN:
        run = await read_run(db, experiment.id)
        if run.status != RUN_STATUS_COMPLETED:
            return f"is {spelled(RunStatus, run.status)}"
        return run.stop_reason or None
    if experiment.row_count + experiment.erased_row_count < experiment.planned_row_count:
        return f"has {experiment.row_count:,} of its {experiment.planned_row_count:,} rows"
    return None if experiment.row_count else "has no rows"


async def free_name(db: Db, project_id: str, name: str) -> str:
    taken = await db.fetch(SQL["find_numbered_names"], project_id, name)
    return domain.free_name(name, {row["name"] for row in taken})


async def stored_row(db: Db, experiment_id: str) -> Record:
    """Under the catalog's lock. It may have been erased since the request found it."""
    if row := await db.fetchrow(SQL["find_experiment"], experiment_id):
        return row
    raise NotFound.of("experiment", experiment_id)


async def require_free(
    db: Db,
    experiment: Listed,
    name: str,
    *,
    refusal: Callable[[str, str], NameTaken] = NameTaken.of,
) -> None:
    if await db.fetchval(SQL["find_named_experiment"], experiment.project_id, name) not in (
        None,
        experiment.id,
    ):
        raise refusal("experiment", name)


class CatalogService:
    def __init__(self, store: Store, peers: Peers) -> None:
        self._store = store
        self._peers = peers

    async def create_experiment(
        self, call: Call, request: api.CreateExperimentRequest
    ) -> api.CreateExperimentResponse:
        check_name("name", request.name)
        details = api.Experiment(
            description=request.description,
            parameters=request.parameters,
            metadata=request.metadata,
            tags=request.tags,
            repo_info=request.repo_info,
            lower_is_better=request.lower_is_better,
            planned_row_count=request.planned_row_count or None,
            external_id=request.external_id or None,
        )
        check_name("externalId", request.external_id or "none")
        domain.check_details(details)
        created = events.ExperimentCreated(
            experiment_id=new_id("exp"), base_experiment_id=request.base_experiment_id or None
        )
        project_id = await self._place(call, request, created)
        await check_base(self._store, call, request.base_experiment_id, project_id)
        new = Listed(created.experiment_id, project_id, api.SOURCE_API)

        async def create(turn: Turn) -> api.CreateExperimentResponse:
            query = "find_external_experiment" if request.external_id else "find_named_experiment"
            known = await turn.db.fetchval(
                SQL[query], project_id, request.external_id or request.name
            )
            if known and not request.ensure_new:
                experiment = await read_experiment(turn.db, known)
                return api.CreateExperimentResponse(experiment=experiment, existed=True)
            created.name = await free_name(turn.db, project_id, request.name)
            await turn.record(
                entry(call, created, new.target),
                details=events.ExperimentDetails(experiment=details),
            )
            return api.CreateExperimentResponse(experiment=await read_experiment(turn.db, new.id))

        return await self._store.execute(call, new.catalog, create)

    async def _place(
        self, call: Call, request: api.CreateExperimentRequest, created: events.ExperimentCreated
    ) -> str:
        """Pin the dataset's version in the event, and return the experiment's project."""
        if not (request.dataset_id or request.dataset_version):
            return await call.project(request.project_id)
        pinned = await find_version(self._peers, call, request.dataset_id, request.dataset_version)
        if await call.project(request.project_id or pinned.project_id) != pinned.project_id:
            raise Invalid("the dataset belongs to another project")
        created.dataset_id, created.dataset_version = request.dataset_id, pinned.version.version
        return pinned.project_id

    async def list_experiments(
        self, call: Call, request: api.ListExperimentsRequest
    ) -> api.ListExperimentsResponse:
        project_id = await call.projects(request.project_id or ("*" if request.dataset_id else ""))
        self._store.require_whole(CATALOG.kind, project_id)
        size = page_size(request.limit)
        version = None
        if request.dataset_version:
            pinned = await find_version(
                self._peers, call, request.dataset_id, request.dataset_version
            )
            version = pinned.version.version
        filters = (
            project_id,
            request.dataset_id,
            request.name,
            request.source,
            version,
            request.external_id,
        )
        after = read_cursor(request.cursor, tuple[datetime, str])
        found = await self._store.search(
            SQL["list_experiments"],
            *(None, *filters, *(after or (None, None))),
            *(0 if after else offset_of(request.page, size), size + 1, request.deleted),
        )
        ((total,),) = await self._store.search(SQL["count_experiments"], *filters, request.deleted)
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        return api.ListExperimentsResponse(
            experiments=map(_experiment, rows), total=total, next_cursor=cursor
        )

    async def get_experiment(
        self, call: Call, request: api.GetExperimentRequest
    ) -> api.GetExperimentResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        async with self._store.reading() as db:
            found = await read_experiment(db, experiment.id)
            return api.GetExperimentResponse(
                experiment=found, unfinished=await why_unfinished(db, found)
            )

    async def update_experiment(
        self, call: Call, request: api.UpdateExperimentRequest
    ) -> api.UpdateExperimentResponse:
        listed = await find_experiment(self._store, call, request.experiment_id)
        if request.HasField("name"):
            check_name("name", request.name)
        if request.base_experiment_id == listed.id:
            raise Invalid("an experiment cannot be its own base")
        await check_base(self._store, call, request.base_experiment_id, listed.project_id)

        async def update(turn: Turn) -> api.UpdateExperimentResponse:
            old = await read_experiment(turn.db, listed.id)
            stored = await stored_row(turn.db, listed.id)
            old_details = api.Experiment.FromString(stored["details"])
            details, name = domain.updated(old_details, request), request.name or old.name
            base_id = (
                request if request.HasField("base_experiment_id") else old
            ).base_experiment_id
            if (name, base_id, details) != (old.name, old.base_experiment_id, old_details):
                await require_free(turn.db, listed, name)
                event = events.ExperimentUpdated(
                    experiment_id=listed.id, name=name, base_experiment_id=base_id or None
                )
                await turn.record(
                    entry(call, event, listed.target),
                    details=events.ExperimentDetails(experiment=details),
                )
            return api.UpdateExperimentResponse(
                experiment=await read_experiment(turn.db, listed.id)
            )

        return await self._store.execute(call, listed.catalog, update)

    async def count_experiments(
        self, _call: Call, request: api.CountExperimentsRequest
    ) -> api.CountExperimentsResponse:
        found = await self._store.fetch(SQL["count_by_dataset"], list(request.dataset_ids))
        return api.CountExperimentsResponse(
            uses={
                dataset_id: api.DatasetUse(experiment_count=count, last_run_at=timestamp(last))
                for dataset_id, count, last in found
            }
        )
