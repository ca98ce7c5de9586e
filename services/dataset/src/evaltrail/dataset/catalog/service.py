"""The RPCs that create, list and change whole datasets."""

from collections.abc import Callable
from datetime import datetime

from google.protobuf.empty_pb2 import Empty

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import NameTaken, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name, check_size, check_text
from evaltrail.core.log.streams import Entity
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.dataset.catalog.lookup import Listed, find_dataset, target_of
from evaltrail.dataset.catalog.projection import CATALOG
from evaltrail.dataset.catalog.reading import dataset_of, read_dataset
from evaltrail.dataset.catalog.uses import Uses
from evaltrail.dataset.items.reading import read_state
from evaltrail.dataset.items.schemas import SchemaChecker
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events


async def require_free(
    db: Db,
    project_id: str,
    name: str,
    own_id: str | None = None,
    *,
    refusal: Callable[[str, str], NameTaken] = NameTaken.of,
) -> None:
    if await db.fetchval(SQL["find_named_dataset"], project_id, name) not in (None, own_id):
        raise refusal("dataset", name)


async def is_deleted(db: Db, dataset_id: str) -> bool:
    for row in await db.fetch(SQL["find_dataset"], dataset_id):
        return row["deleted_at"] is not None
    raise NotFound.of("dataset", dataset_id)  # It has been erased since the request found it.


class CatalogService:
    def __init__(self, store: Store, checker: SchemaChecker, uses: Uses) -> None:
        self._store = store
        self._checker = checker
        self._uses = uses

    async def _checked(
        self, request: api.CreateDatasetRequest | api.UpdateDatasetRequest
    ) -> api.Dataset:
        check_size("the dataset's settings", request.ByteSize())
        check_text("description", request.description)
        jsontext.check("metadata", request.metadata)
        checked_schema = self._checker.checked_schema
        return api.Dataset(
            description=request.description,
            metadata=request.metadata,
            input_schema=await checked_schema("inputSchema", request.input_schema),
            expected_output_schema=await checked_schema(
                "expectedOutputSchema", request.expected_output_schema
            ),
        )

    async def create_dataset(
        self, call: Call, request: api.CreateDatasetRequest
    ) -> api.CreateDatasetResponse:
        check_name("name", request.name)
        details, project_id = await self._checked(request), await call.project(request.project_id)

        async def create(turn: Turn) -> api.CreateDatasetResponse:
            await require_free(turn.db, project_id, request.name)
            created = events.DatasetCreated(dataset_id=new_id("ds"), name=request.name)
            await turn.record(
                entry(call, created, target_of(created.dataset_id, project_id)), details=details
            )
            dataset = await read_dataset(turn.db, created.dataset_id)
            dataset.experiment_count = 0
            return api.CreateDatasetResponse(dataset=dataset)

        return await self._store.execute(call, Entity(CATALOG.kind, project_id), create)

    async def list_datasets(
        self, call: Call, request: api.ListDatasetsRequest
    ) -> api.ListDatasetsResponse:
        project_id = await call.projects(request.project_id)
        self._store.require_whole(CATALOG.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[datetime, str]) or (None, None)
        found = await self._store.search(
            SQL["list_datasets"], None, project_id, request.name, *after, size + 1, request.deleted
        )
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        response = api.ListDatasetsResponse(datasets=map(dataset_of, rows), next_cursor=cursor)
        await self._uses.fill_in(response.datasets)
        return response

    async def get_dataset(
        self, call: Call, request: api.GetDatasetRequest
    ) -> api.GetDatasetResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        async with self._store.reading() as db:
            response = api.GetDatasetResponse(dataset=await read_dataset(db, dataset.id))
        await self._uses.fill_in([response.dataset])
        return response

    async def update_dataset(
        self, call: Call, request: api.UpdateDatasetRequest
    ) -> api.UpdateDatasetResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        if request.HasField("name"):
            check_name("name", request.name)
        given = await self._checked(request)
        # Schemas are the dataset's own, so that they take turns with its items. They go first,
        # once it is known that nothing else in the request is refused.
        has_schemas = request.input_schema or request.expected_output_schema
        if has_schemas and not await self._store.first_response(call, api.UpdateDatasetResponse):
            await self._change_schemas(call.without_idempotency(), dataset, request, given)

        async def update(turn: Turn) -> api.UpdateDatasetResponse:
            if await is_deleted(turn.db, dataset.id):
                raise NotFound.of("dataset", dataset.id)
            old = await read_dataset(turn.db, dataset.id)
            name = request.name or old.name
            description = (
                request.description if request.HasField("description") else old.description
            )
            metadata = request.metadata or old.metadata
            if (name, description, metadata) != (old.name, old.description, old.metadata):
                await require_free(turn.db, dataset.project_id, name, dataset.id)
                await turn.record(
                    entry(
                        call,
                        events.DatasetUpdated(dataset_id=dataset.id, name=name),
                        dataset.target,
                    ),
                    details=api.Dataset(description=description, metadata=metadata),
                )
            return api.UpdateDatasetResponse(dataset=await read_dataset(turn.db, dataset.id))

        response = await self._store.execute(call, dataset.catalog, update)
        await self._uses.fill_in([response.dataset])
        return response

    async def _change_schemas(
        self, call: Call, dataset: Listed, request: api.UpdateDatasetRequest, given: api.Dataset
    ) -> None:
        async def change(turn: Turn) -> Empty:
            await require_free(turn.db, dataset.project_id, request.name, dataset.id)
            new = old = await read_state(turn.db, dataset.id)
            if request.input_schema:
                new = new._replace(input_schema=given.input_schema)
            if request.expected_output_schema:
                new = new._replace(expected_output_schema=given.expected_output_schema)
            if new != old:
                await self._checker.require_valid_version(turn.db, dataset.id, new)
                schemas = api.Dataset(
                    input_schema=new.input_schema, expected_output_schema=new.expected_output_schema
                )
                await turn.record(
                    entry(call, events.SchemasChanged(), dataset.target), details=schemas
                )
            return Empty()

        await self._store.execute(call, dataset.entity, change)
