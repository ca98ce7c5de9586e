"""Connection events in, rows of `connections` out."""

from google.protobuf.message import Message

from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    match change.event:
        case events.ConnectionCreated(connection_id=id_, name=name, provider=provider):
            details = events.ConnectionDetails.FromString(change.details)
            await db.execute(
                SQL["add_connection"],
                *(id_, change.entity_id, name, provider),
                *(details.base_url, details.sealed_secrets, change.time),
            )
        case events.ConnectionDeleted(connection_id=id_):
            await db.execute(SQL["delete_connection"], id_)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.ConnectionCreated(name=name):
            return f'Created connection "{name}"'
        case events.ConnectionDeleted(name=name):
            return f'Deleted connection "{name}"'
    raise unknown_event(event)


CONNECTIONS = Projection("connections", apply, describe, SQL["forget_connections"])
