"""The RPCs on connections."""

import aiohttp
from asyncpg import Record

from evaltrail.api.v1 import connection_pb2 as api
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core import jsontext
from evaltrail.core.ids import new_id
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.connections import domain
from evaltrail.experiment.connections.stored import Unusable, Vault, connection_of
from evaltrail.experiment.models.dialects import check_model
from evaltrail.experiment.models.endpoint import Endpoint
from evaltrail.experiment.models.failures import CallFailed
from evaltrail.experiment.prompts.questions import Questions
from evaltrail.experiment.shelf import CONNECTION

TEST_SECONDS_MAX = 50
_GREETING = '"Reply with one word: hello"'


class ConnectionService:
    def __init__(self, store: Store, vault: Vault, session: aiohttp.ClientSession) -> None:
        self._store = store
        self._vault = vault
        self._session = session

    async def create_connection(
        self, call: Call, request: api.CreateConnectionRequest
    ) -> api.CreateConnectionResponse:
        new = domain.created(request)
        project_id, id_ = await call.project(request.project_id), new_id("conn")
        created = events.ConnectionCreated(
            connection_id=id_, name=request.name, provider=new.connection.provider
        )

        async def create(turn: Turn) -> api.CreateConnectionResponse:
            await CONNECTION.require_free(turn.db, project_id, request.name, id_)
            await turn.record(
                CONNECTION.entry(call, created, id_, project_id), details=self._vault.seal(id_, new)
            )
            row = await CONNECTION.find(turn.db, call, id_)
            return api.CreateConnectionResponse(connection=connection_of(row))

        return await self._store.execute(call, CONNECTION.entity(project_id), create)

    async def list_connections(
        self, call: Call, request: api.ListConnectionsRequest
    ) -> api.ListConnectionsResponse:
        rows, cursor = await CONNECTION.page(self._store, call, request)
        return api.ListConnectionsResponse(connections=map(connection_of, rows), next_cursor=cursor)

    async def get_connection(
        self, call: Call, request: api.GetConnectionRequest
    ) -> api.GetConnectionResponse:
        row = await CONNECTION.read(self._store, call, request.connection_id)
        return api.GetConnectionResponse(connection=connection_of(row))

    async def update_connection(
        self, call: Call, request: api.UpdateConnectionRequest
    ) -> api.UpdateConnectionResponse:
        id_ = request.connection_id

        async def update(turn: Turn, row: Record) -> api.UpdateConnectionResponse:
            try:
                old = self._vault.open(row)
            except Unusable:
                if not (request.HasField("api_key") or request.headers):
                    raise
                old = OpenConnection(connection=connection_of(row))
            new = domain.updated(old, request)
            if fields := domain.changed_fields(old, new):
                name = new.connection.name
                await CONNECTION.require_free(turn.db, row["project_id"], name, id_)
                event = events.ConnectionUpdated(connection_id=id_, name=name, fields=fields)
                await turn.record(
                    CONNECTION.entry(call, event, id_, row["project_id"]),
                    details=self._vault.seal(id_, new),
                )
            return api.UpdateConnectionResponse(connection=new.connection)

        return await CONNECTION.change(self._store, call, id_, api.UpdateConnectionResponse, update)

    async def test_connection(
        self, call: Call, request: api.TestConnectionRequest
    ) -> api.TestConnectionResponse:
        opened = self._vault.open(await CONNECTION.read(self._store, call, request.connection_id))
        connection = opened.connection
        check_model(connection, request.model)
        jsontext.check("input", request.input)
        connection.timeout_seconds = min(
            connection.timeout_seconds or TEST_SECONDS_MAX, TEST_SECONDS_MAX
        )
        questions = Questions(Run(id="test"), connection.provider)
        question = questions.about(Row(input=request.input or _GREETING, dataset_item_id="test"))
        try:
            answer = await Endpoint(self._session, opened, request.model, "").call(question)
        except CallFailed as failure:
            return api.TestConnectionResponse(error=str(failure))
        return api.TestConnectionResponse(
            ok=not answer.error,
            output=answer.output,
            error=jsontext.plain(answer.error) or None,
            metrics=answer.metrics,
        )

    async def delete_connection(
        self, call: Call, request: api.DeleteConnectionRequest
    ) -> api.DeleteConnectionResponse:
        id_ = request.connection_id

        async def delete(turn: Turn, row: Record) -> api.DeleteConnectionResponse:
            deleted = events.ConnectionDeleted(connection_id=id_, name=row["name"])
            await turn.record(CONNECTION.entry(call, deleted, id_, row["project_id"]))
            return api.DeleteConnectionResponse()

        return await CONNECTION.change(self._store, call, id_, api.DeleteConnectionResponse, delete)
