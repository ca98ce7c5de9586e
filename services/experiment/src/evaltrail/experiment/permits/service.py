"""The RPC with which workers share a connection."""

import msgspec

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.experiment.connections.stored import connection_of
from evaltrail.experiment.permits.ledger import Ledger
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.sql import SQL


class PermitService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def exchange_permits(
        self, call: Call, request: api.ExchangePermitsRequest
    ) -> api.ExchangePermitsResponse:
        id_ = request.connection_id
        limits = connection_of(await CONNECTION.read(self._store, call, id_))
        async with self._store.scratch() as db:
            ((stored, now),) = await db.fetch(SQL["lock_ledger"], id_)
            ledger = msgspec.msgpack.decode(stored, type=Ledger) if stored else Ledger()
            permits = ledger.exchange(limits, request, now)
            await db.execute(SQL["save_ledger"], id_, msgspec.msgpack.encode(ledger))
        return api.ExchangePermitsResponse(
            permits=permits, may_pass_on=ledger.may_pass_on(limits, request.worker, now)
        )
