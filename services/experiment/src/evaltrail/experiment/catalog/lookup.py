"""Finding an experiment, or what it refers to, on a caller's behalf."""

from collections.abc import Sequence
from typing import NamedTuple

from evaltrail.api.v1.dataset_pb2 import GetVersionRequest, GetVersionResponse
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN, Experiment
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, Peers
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.projection import EXPERIMENT
from evaltrail.experiment.sql import SQL


class Listed(NamedTuple):
    """An experiment as its catalog knows it."""

    id: str
    project_id: str
    source: int
    name: str = ""
    details: bytes = b""

    @property
    def lower_is_better(self) -> Sequence[str]:
        return Experiment.FromString(self.details).lower_is_better

    @property
    def entity(self) -> Entity:
        return Entity(EXPERIMENT.kind, self.id)

    @property
    def catalog(self) -> Entity:
        return Entity(CATALOG.kind, self.project_id)

    @property
    def target(self) -> Target:
        return Target(type="experiment", id=self.id, project_id=self.project_id)


async def find_experiment(
    store: Store, call: Call, experiment_id: str, *, or_deleted: bool = False
) -> Listed:
    for row in await store.fetch(SQL["find_experiment"], experiment_id):
        if call.caller.sees(row["project_id"]) and (or_deleted or not row["deleted_at"]):
            store.require_whole(EXPERIMENT.kind, experiment_id)
            return Listed(*row[:5])
    store.require_whole(CATALOG.kind, call.reach)
    raise NotFound.of("experiment", experiment_id)


async def find_run(store: Store, call: Call, run_id: str) -> Listed:
    experiment = await find_experiment(store, call, run_id)
    if experiment.source != SOURCE_RUN:
        raise NotFound.of("run", run_id)
    return experiment


async def find_base(store: Store, call: Call, experiment: Listed, asked: str) -> Listed | None:
    """The one asked for, else its own, else the last on its branch, else the last of all."""
    base_id = asked or (await store.fetch(SQL["choose_base"], experiment.id))[0][0]
    return await find_experiment(store, call, base_id) if base_id else None


def lower_is_better(*sides: Listed | Experiment | None) -> set[str]:
    """What either side of a comparison says, since forgetting it would turn a verdict round."""
    return {name for side in sides if side is not None for name in side.lower_is_better}


async def check_base(store: Store, call: Call, base_id: str, project_id: str) -> None:
    """A stored base is read by all who may read the experiment, so it must be of its project."""
    if base_id and (await find_experiment(store, call, base_id)).project_id != project_id:
        raise Invalid("the base experiment belongs to another project")


async def find_version(
    peers: Peers, call: Call, dataset_id: str, version: str, tags: Sequence[str] = ()
) -> GetVersionResponse:
    if not dataset_id:
        raise Invalid('"datasetVersion" needs a "datasetId"')
    return await DatasetServiceStub(peers["dataset"]).GetVersion(
        GetVersionRequest(dataset_id=dataset_id, version=version, tag=tags),
        metadata=call.metadata,
        timeout=CALL_SECONDS_MAX,
    )
