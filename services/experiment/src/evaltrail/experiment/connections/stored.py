"""A connection as it is stored, with its secrets encrypted."""

from asyncpg import Record

from evaltrail.api.v1.connection_pb2 import Connection, ConnectionSecrets
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core.errors import Conflict
from evaltrail.core.secrets_keys import SecretsKeys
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
    def __init__(self, keys: SecretsKeys) -> None:
        self._keys = keys

    def seal(self, connection_id: str, opened: OpenConnection) -> ConnectionDetails:
        return ConnectionDetails(
            base_url=opened.connection.base_url,
            sealed_secrets=self._keys.seal(connection_id, opened.secrets.SerializeToString()),
            settings=settings_of(opened.connection),
        )

    def open(self, row: Record) -> OpenConnection:
        secrets = self._keys.open(row["id"], row["sealed_secrets"])
        if secrets is None:
            raise Unusable(
                f'the connection "{row["name"]}" was saved under another EVALTRAIL_SECRETS_KEY;'
                ' give it its "apiKey" and "headers" again'
            )
        return OpenConnection(
            connection=connection_of(row), secrets=ConnectionSecrets.FromString(secrets)
        )
