"""The RPCs that delete, bring back and erase whole experiments."""

from asyncpg import Record
from google.protobuf.empty_pb2 import Empty

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.errors import Conflict, NameTaken, NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.disposal import Disposal
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import find_experiment
from evaltrail.experiment.catalog.service import read_experiment, require_free, stored_row
from evaltrail.experiment.erasure.retention import kept_since


async def _has_expired(call: Call, stored: Record) -> bool:
    await call.keyring.following.refresh()  # The retention may have been raised a moment ago.
    since = kept_since(call.keyring.projects[stored["project_id"]])
    return since is not None and stored["created_at"] < since


class Deleting:
    def __init__(self, store: Store, disposal: Disposal) -> None:
        self._store = store
        self._disposal = disposal

    async def delete_experiment(
        self, call: Call, request: api.DeleteExperimentRequest
    ) -> api.DeleteExperimentResponse:
        return await self._delete(call, request.experiment_id, has_expired=False)

    async def expire(self, call: Call, experiment_id: str) -> None:
        await self._delete(call, experiment_id, has_expired=True)

    async def _delete(
        self, call: Call, experiment_id: str, *, has_expired: bool
    ) -> api.DeleteExperimentResponse:
        listed = await find_experiment(self._store, call, experiment_id, or_deleted=True)

        async def delete(turn: Turn) -> api.DeleteExperimentResponse:
            stored = await stored_row(turn.db, listed.id)
            if stored["deleted_at"]:
                raise NotFound.of("experiment", listed.id)
            if not has_expired or await _has_expired(call, stored):
                deleted = events.ExperimentDeleted(
                    experiment_id=listed.id,
                    name=stored["name"],
                    erase_at=self._disposal.deadline(turn),
                    has_expired=has_expired,
                )
                await turn.record(entry(call, deleted, listed.target))
            return api.DeleteExperimentResponse()

        return await self._store.execute(call, listed.catalog, delete)

    async def undelete_experiment(
        self, call: Call, request: api.UndeleteExperimentRequest
    ) -> api.UndeleteExperimentResponse:
        listed = await find_experiment(self._store, call, request.experiment_id, or_deleted=True)

        async def undelete(turn: Turn) -> api.UndeleteExperimentResponse:
            stored = await stored_row(turn.db, listed.id)
            if stored["deleted_at"]:
                if await _has_expired(call, stored):
                    raise Conflict(
                        'it has outlived its project\'s retention; raise "retentionDays" first',
                        reason="EXPIRED",
                    )
                await require_free(
                    turn.db, listed, stored["name"], refusal=NameTaken.since_deletion
                )
                undeleted = events.ExperimentUndeleted(experiment_id=listed.id, name=stored["name"])
                await turn.record(entry(call, undeleted, listed.target))
            return api.UndeleteExperimentResponse(
                experiment=await read_experiment(turn.db, listed.id)
            )

        return await self._store.execute(call, listed.catalog, undelete)

    async def erase_experiment(
        self, call: Call, request: api.EraseExperimentRequest
    ) -> api.EraseExperimentResponse:
        if not await self._store.first_response(call, Empty):
            listed = await find_experiment(
                self._store, call, request.experiment_id, or_deleted=True
            )
            await self._disposal.erase(call, listed.project_id, [listed.id])
        return api.EraseExperimentResponse()
