"""Schedules' webhooks, for a rotation of the secrets key."""

from google.protobuf.empty_pb2 import Empty

from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.events.v1.scheduler_pb2 import WebhookResealed
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import details_of, entity_of, record


class SealedWebhooks:
    def __init__(self, store: Store, own_call: Call) -> None:
        self._store = store
        self._call = own_call

    async def sealed(self) -> dict[str, bytes]:
        rows = await self._store.fetch(SQL["list_schedule_details"])
        return {row["id"]: sealed for row in rows if (sealed := details_of(row).sealed_webhook)}

    async def reseal(self, id_: str) -> None:
        async def command(turn: Turn) -> Empty:
            if row := await turn.db.fetchrow(SQL["find_schedule"], id_):
                details = details_of(row)
                if sealed := self._call.keyring.secrets.resealed(id_, details.sealed_webhook):
                    details.sealed_webhook = sealed
                    event = WebhookResealed(name=row["name"])
                    await record(turn, self._call, row["project_id"], event, details)
            return Empty()

        await self._store.execute(self._call, entity_of(id_), command)
