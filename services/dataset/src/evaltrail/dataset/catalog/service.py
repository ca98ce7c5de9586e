"""The RPCs that create and list datasets."""

from datetime import datetime

from asyncpg import Record

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import NameTaken
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name, check_size, check_text
from evaltrail.core.log.streams import Entity
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.dataset.catalog.lookup import find_dataset, target_of
from evaltrail.dataset.catalog.projection import CATALOG
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events


def _only(dataset_id: str) -> tuple[str, str, None, str, None, None, int]:
    return SQL["list_datasets"], dataset_id, None, "", None, None, 1


def _dataset(row: Record) -> api.Dataset:
    return api.Dataset(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        description=row["description"],
        metadata=row["metadata"] or "{}",
        version=row["version"],
        item_count=row["item_count"],
        created_at=timestamp(row["created_at"]),
    )


class CatalogService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create_dataset(
        self, call: Call, request: api.CreateDatasetRequest
    ) -> api.CreateDatasetResponse:
        check_name("name", request.name)
        check_text("description", request.description)
        check_size("the dataset's settings", request.ByteSize())
        jsontext.check("metadata", request.metadata)
        project_id = await call.project(request.project_id)

        async def create(turn: Turn) -> api.CreateDatasetResponse:
            if await turn.db.fetchval(SQL["find_named_dataset"], project_id, request.name):
                raise NameTaken.of("dataset", request.name)
            created = events.DatasetCreated(dataset_id=new_id("ds"), name=request.name)
            await turn.record(
                entry(call, created, target_of(created.dataset_id, project_id)),
                details=api.Dataset(description=request.description, metadata=request.metadata),
            )
            (row,) = await turn.db.fetch(*_only(created.dataset_id))
            return api.CreateDatasetResponse(dataset=_dataset(row))

        return await self._store.execute(call, Entity(CATALOG.kind, project_id), create)

    async def list_datasets(
        self, call: Call, request: api.ListDatasetsRequest
    ) -> api.ListDatasetsResponse:
        project_id = await call.projects(request.project_id)
        self._store.require_whole(CATALOG.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[datetime, str]) or (None, None)
        found = await self._store.search(
            SQL["list_datasets"], None, project_id, request.name, *after, size + 1
        )
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        return api.ListDatasetsResponse(datasets=map(_dataset, rows), next_cursor=cursor)

    async def get_dataset(
        self, call: Call, request: api.GetDatasetRequest
    ) -> api.GetDatasetResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        (row,) = await self._store.search(*_only(dataset.id))
        return api.GetDatasetResponse(dataset=_dataset(row))
