"""Catalog events in, rows of `datasets` out."""

from google.protobuf.message import Message

from evaltrail.api.v1.dataset_pb2 import Dataset
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.times import moment_in
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events


async def apply(db: Db, change: Change) -> None:
    details = Dataset.FromString(change.details)
    match change.event:
        case events.DatasetCreated(dataset_id=dataset_id, name=name):
            await db.execute(
                SQL["add_dataset"],
                dataset_id,
                change.entity_id,
                name,
                details.description,
                details.metadata,
                details.input_schema,
                details.expected_output_schema,
                change.time,
            )
        case events.DatasetUpdated(dataset_id=dataset_id, name=name):
            await db.execute(
                SQL["update_dataset"], dataset_id, name, details.description, details.metadata
            )
        case events.DatasetDeleted(dataset_id=dataset_id):
            erase_at = moment_in(change.event, "erase_at")
            await db.execute(SQL["set_deleted_at"], dataset_id, change.time, erase_at)
        case events.DatasetErased():
            ids = [each.target.id for each in change.entries]
            await db.execute(SQL["erase_datasets"], ids, change.time)
        case events.DatasetUndeleted(dataset_id=dataset_id):
            await db.execute(SQL["set_deleted_at"], dataset_id, None, None)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.DatasetCreated(name=name):
            return f'Created dataset "{name}"'
        case events.DatasetUpdated(name=name):
            return f'Changed the name, description or metadata of "{name}"'
        case events.DatasetDeleted(name=name):
            return f'Deleted dataset "{name}"'
        case events.DatasetErased(name=name):
            return f'Erased dataset "{name}"'
        case events.DatasetUndeleted(name=name):
            return f'Brought back dataset "{name}"'
    raise unknown_event(event)


CATALOG = Projection("datasets", apply, describe, SQL["forget_catalog"])
