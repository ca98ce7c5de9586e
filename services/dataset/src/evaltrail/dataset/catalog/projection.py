"""Catalog events in, rows of `datasets` out."""

from google.protobuf.message import Message

from evaltrail.api.v1.dataset_pb2 import Dataset
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events


async def apply(db: Db, change: Change) -> None:
    match change.event:
        case events.DatasetCreated(dataset_id=dataset_id, name=name):
            details = Dataset.FromString(change.details)
            await db.execute(
                SQL["add_dataset"],
                dataset_id,
                change.entity_id,
                name,
                details.description,
                details.metadata,
                change.time,
            )
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.DatasetCreated(name=name):
            return f'Created dataset "{name}"'
    raise unknown_event(event)


CATALOG = Projection("datasets", apply, describe, SQL["forget_catalog"])
