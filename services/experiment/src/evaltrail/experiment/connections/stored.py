"""A connection as it is stored, with its secrets encrypted."""

from asyncpg import Record
from cryptography.exceptions import InvalidTag

from evaltrail.api.v1.connection_pb2 import Connection, ConnectionSecrets
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core.errors import Conflict
from evaltrail.core.sealing import derive, seal, unseal
from evaltrail.core.times import timestamp
from evaltrail.events.v1.experiment_pb2 import ConnectionDetails
from evaltrail.experiment.connections.domain import settings_of


class Unusable(Conflict):
    default_reason = "CONNECTION_UNUSABLE"


def connection_of(row: Record) -> Connection:
    connection = Connection(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        provider=row["provider"],
        base_url=row["base_url"],
        created_at=timestamp(row["created_at"]),
    )
    connection.MergeFromString(row["settings"])
    return connection


class Vault:
    def __init__(self, secrets_key: str) -> None:
        self._secrets_key = secrets_key

    def seal(self, connection_id: str, opened: OpenConnection) -> ConnectionDetails:
        key = derive(self._secrets_key, connection_id)
        return ConnectionDetails(
            base_url=opened.connection.base_url,
            sealed_secrets=seal(key, opened.secrets.SerializeToString()),
            settings=settings_of(opened.connection),
        )

    def open(self, row: Record) -> OpenConnection:
        try:
            secrets = unseal(derive(self._secrets_key, row["id"]), row["sealed_secrets"])
        except InvalidTag:
            raise Unusable(
                f'the connection "{row["name"]}" was saved under another EVALTRAIL_SECRETS_KEY;'
                ' give it its "apiKey" and "headers" again'
            ) from None
        return OpenConnection(
            connection=connection_of(row), secrets=ConnectionSecrets.FromString(secrets)
        )
