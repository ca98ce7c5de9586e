"""The RPCs with which an operator looks after a service's own journal."""

from collections.abc import AsyncIterator

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store


class JournalService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def rebuild(
        self, _call: Call, _request: api.RebuildRequest
    ) -> AsyncIterator[api.RebuildResponse]:
        async for done, total, damage in self._store.rebuild():
            yield api.RebuildResponse(done=done, total=total, damage=damage)
