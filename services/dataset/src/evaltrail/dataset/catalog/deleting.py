"""The RPCs that delete, bring back and erase whole datasets."""

from google.protobuf.empty_pb2 import Empty

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core.errors import NameTaken, NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.disposal import Disposal
from evaltrail.core.store.store import Store
from evaltrail.dataset.catalog.lookup import find_dataset
from evaltrail.dataset.catalog.reading import read_dataset
from evaltrail.dataset.catalog.service import is_deleted, require_free
from evaltrail.dataset.catalog.uses import Uses
from evaltrail.events.v1 import dataset_pb2 as events


class Deleting:
    def __init__(self, store: Store, uses: Uses, disposal: Disposal) -> None:
        self._store = store
        self._uses = uses
        self._disposal = disposal

    async def delete_dataset(
        self, call: Call, request: api.DeleteDatasetRequest
    ) -> api.DeleteDatasetResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id, or_deleted=True)

        async def delete(turn: Turn) -> api.DeleteDatasetResponse:
            if await is_deleted(turn.db, dataset.id):
                raise NotFound.of("dataset", dataset.id)
            deleted = events.DatasetDeleted(
                dataset_id=dataset.id, name=dataset.name, erase_at=self._disposal.deadline(turn)
            )
            await turn.record(entry(call, deleted, dataset.target))
            return api.DeleteDatasetResponse()

        response = await self._store.execute(call, dataset.catalog, delete)
        async with self._store.reading() as db:  # A repeat may come after it was brought back.
            is_gone = await is_deleted(db, dataset.id)
        if is_gone:
            await self._uses.end_schedules(call, dataset.id)
        return response

    async def undelete_dataset(
        self, call: Call, request: api.UndeleteDatasetRequest
    ) -> api.UndeleteDatasetResponse:
        listed = await find_dataset(self._store, call, request.dataset_id, or_deleted=True)

        async def undelete(turn: Turn) -> api.UndeleteDatasetResponse:
            dataset = await read_dataset(turn.db, listed.id)
            if await is_deleted(turn.db, dataset.id):
                await require_free(
                    turn.db, dataset.project_id, dataset.name, refusal=NameTaken.since_deletion
                )
                undeleted = events.DatasetUndeleted(dataset_id=dataset.id, name=dataset.name)
                await turn.record(entry(call, undeleted, listed.target))
            return api.UndeleteDatasetResponse(dataset=dataset)

        response = await self._store.execute(call, listed.catalog, undelete)
        await self._uses.fill_in([response.dataset])
        return response

    async def erase_dataset(
        self, call: Call, request: api.EraseDatasetRequest
    ) -> api.EraseDatasetResponse:
        if not await self._store.first_response(call, Empty):
            dataset = await find_dataset(self._store, call, request.dataset_id, or_deleted=True)
            await self._disposal.erase(call, dataset.project_id, [dataset.id])
            await self._uses.end_schedules(call, dataset.id)
        return api.EraseDatasetResponse()
