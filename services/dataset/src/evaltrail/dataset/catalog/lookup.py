"""Finding a dataset on a caller's behalf."""

from datetime import datetime
from typing import NamedTuple

from evaltrail.core.errors import NotFound
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.dataset.catalog.projection import CATALOG
from evaltrail.dataset.projection import DATASET
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1.envelope_pb2 import Target


def target_of(dataset_id: str, project_id: str) -> Target:
    return Target(type="dataset", id=dataset_id, project_id=project_id)


class Listed(NamedTuple):
    """A dataset as its catalog knows it."""

    id: str
    project_id: str
    name: str
    created_at: datetime
    deleted_at: datetime | None

    @property
    def catalog(self) -> Entity:
        return Entity(CATALOG.kind, self.project_id)

    @property
    def entity(self) -> Entity:
        return Entity(DATASET.kind, self.id)

    @property
    def target(self) -> Target:
        return target_of(self.id, self.project_id)


async def find_dataset(
    store: Store, call: Call, dataset_id: str, *, or_deleted: bool = False
) -> Listed:
    for row in await store.fetch(SQL["find_dataset"], dataset_id):
        if call.caller.sees(row["project_id"]) and (or_deleted or not row["deleted_at"]):
            store.require_whole(DATASET.kind, dataset_id)
            return Listed(*row)
    store.require_whole(CATALOG.kind, call.reach)
    raise NotFound.of("dataset", dataset_id)
