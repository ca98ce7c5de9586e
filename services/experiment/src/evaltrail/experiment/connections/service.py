"""The RPCs on connections."""

from asyncpg import Record

from evaltrail.api.v1 import connection_pb2 as api
from evaltrail.core.errors import Invalid, NameTaken, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name
from evaltrail.core.log.streams import Entity
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.experiment.connections import domain
from evaltrail.experiment.connections.projection import CONNECTIONS
from evaltrail.experiment.sql import SQL


def _connection(row: Record) -> api.Connection:
    return api.Connection(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        provider=row["provider"],
        base_url=row["base_url"],
        created_at=timestamp(row["created_at"]),
    )


def _target(connection_id: str, project_id: str) -> Target:
    return Target(type="connection", id=connection_id, project_id=project_id)


async def find_connection(db: Db, call: Call, connection_id: str) -> Record:
    row = await db.fetchrow(SQL["find_connection"], connection_id)
    if row is None or not call.caller.sees(row["project_id"]):
        raise NotFound.of("connection", connection_id)
    return row


class ConnectionService:
    def __init__(self, store: Store, secrets_key: str) -> None:
        self._store = store
        self._secrets_key = secrets_key

    async def create_connection(
        self, call: Call, request: api.CreateConnectionRequest
    ) -> api.CreateConnectionResponse:
        check_name("name", request.name)
        if request.provider not in (api.PROVIDER_UNSPECIFIED, api.PROVIDER_OPENAI):
            raise Invalid('"provider" must be openai')
        domain.check_base_url(request.base_url)
        secrets = api.ConnectionSecrets(api_key=request.api_key, headers=request.headers)
        domain.check_secrets(secrets)
        project_id, id_ = await call.project(request.project_id), new_id("conn")
        created = events.ConnectionCreated(
            connection_id=id_, name=request.name, provider=api.PROVIDER_OPENAI
        )
        details = events.ConnectionDetails(
            base_url=request.base_url,
            sealed_secrets=domain.seal_secrets(self._secrets_key, id_, secrets),
        )

        async def create(turn: Turn) -> api.CreateConnectionResponse:
            if await turn.db.fetch(
                SQL["list_connections"], project_id, request.name, None, None, 1
            ):
                raise NameTaken.of("connection", request.name)
            await turn.record(entry(call, created, _target(id_, project_id)), details=details)
            row = await find_connection(turn.db, call, id_)
            return api.CreateConnectionResponse(connection=_connection(row))

        return await self._store.execute(call, Entity(CONNECTIONS.kind, project_id), create)

    async def list_connections(
        self, call: Call, request: api.ListConnectionsRequest
    ) -> api.ListConnectionsResponse:
        project_id = await call.projects(request.project_id)
        self._store.require_whole(CONNECTIONS.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[str, str]) or (None, None)
        found = await self._store.search(
            SQL["list_connections"], project_id, request.name, *after, size + 1
        )
        rows, cursor = page(found, size, lambda row: (row["name"], row["id"]))
        return api.ListConnectionsResponse(connections=map(_connection, rows), next_cursor=cursor)

    async def delete_connection(
        self, call: Call, request: api.DeleteConnectionRequest
    ) -> api.DeleteConnectionResponse:
        if repeated := await self._store.first_response(call, api.DeleteConnectionResponse):
            return repeated
        async with self._store.reading() as db:
            project_id = (await find_connection(db, call, request.connection_id))["project_id"]

        async def delete(turn: Turn) -> api.DeleteConnectionResponse:
            row = await find_connection(turn.db, call, request.connection_id)
            deleted = events.ConnectionDeleted(connection_id=row["id"], name=row["name"])
            await turn.record(entry(call, deleted, _target(row["id"], project_id)))
            return api.DeleteConnectionResponse()

        return await self._store.execute(call, Entity(CONNECTIONS.kind, project_id), delete)
