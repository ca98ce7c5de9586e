"""Connection events in, rows of `connections` out."""

from google.protobuf.message import Message

from evaltrail.api.v1.connection_pb2 import Connection
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.sql import SQL

# A change of one of these may lead to another model.
_ROUTING_FIELDS = {"baseUrl", "headers", "apiVersion"}


async def apply(db: Db, change: Change) -> None:
    details = events.ConnectionDetails.FromString(change.details)
    stored = (details.base_url, details.sealed_secrets, details.settings.SerializeToString())
    match change.event:
        case events.ConnectionCreated(connection_id=id_, name=name, provider=provider):
            await db.execute(
                SQL["add_connection"], id_, name, *stored, change.time, change.entity_id, provider
            )
        case events.ConnectionUpdated(connection_id=id_, name=name, fields=fields):
            moved_at = change.time if _ROUTING_FIELDS.intersection(fields) else None
            await db.execute(SQL["update_connection"], id_, name, *stored, moved_at)
        case events.ConnectionResealed(connection_id=id_, name=name):
            await db.execute(SQL["update_connection"], id_, name, *stored, None)
        case events.ConnectionDeleted(connection_id=id_):
            await db.execute(SQL["delete_connection"], id_)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.ConnectionCreated(name=name):
            return f'Created connection "{name}"'
        case events.ConnectionUpdated(name=name, fields=fields):
            return f'Changed {", ".join(fields)} of connection "{name}"'
        case events.ConnectionResealed(name=name):
            return f'Sealed the secrets of connection "{name}" with the new secrets key'
        case events.ConnectionDeleted(name=name):
            return f'Deleted connection "{name}"'
    raise unknown_event(event)


CONNECTIONS = Projection(
    CONNECTION.kind,
    apply,
    describe,
    SQL["forget_connections"],
    with_maps={"connections.settings": Connection},
)
