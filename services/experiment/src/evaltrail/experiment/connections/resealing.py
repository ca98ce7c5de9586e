"""Connections' secrets, for a rotation of the secrets key."""

from google.protobuf.empty_pb2 import Empty

from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.connections.stored import Vault
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.sql import SQL


class SealedConnections:
    def __init__(self, store: Store, vault: Vault, own_call: Call) -> None:
        self._store = store
        self._vault = vault
        self._call = own_call

    async def sealed(self) -> dict[str, bytes]:
        rows = await self._store.fetch(SQL["list_sealed_connections"])
        return {row["id"]: row["sealed_secrets"] for row in rows}

    async def reseal(self, id_: str) -> None:
        async def command(turn: Turn) -> Empty:
            row = await turn.db.fetchrow(SQL["find_connection"], id_)
            if row and self._call.keyring.secrets.resealed(id_, row["sealed_secrets"]):
                event = events.ConnectionResealed(connection_id=id_, name=row["name"])
                await turn.record(
                    CONNECTION.entry(self._call, event, id_, row["project_id"]),
                    details=self._vault.seal(id_, self._vault.open(row)),
                )
            return Empty()

        for found in await self._store.fetch(SQL["find_connection"], id_):
            await self._store.execute(self._call, CONNECTION.entity(found["project_id"]), command)
