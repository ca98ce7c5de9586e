"""A dataset's events in, rows of `versions` and `items` out."""

from google.protobuf.message import Message

from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.core.store.projection import Change, Projection, counted, unknown_event
from evaltrail.core.store.sql import Db, insert
from evaltrail.dataset.items.reading import newest_version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events

_COLUMNS = (
    "dataset_id",
    "since_version",
    "updated_at",
    "position",
    "created_at",
    "id",
    "status",
    "input",
    "expected_output",
    "metadata",
    "tags",
    "source_trace_id",
    "source_span_id",
)


async def apply(db: Db, change: Change) -> None:
    match change.event:
        case events.ItemsWritten(change=version) | events.ItemsImported(change=version):
            await _add_version(db, change, version)
        case event:
            raise unknown_event(event)


async def _add_version(db: Db, change: Change, made: events.VersionChange) -> None:
    dataset_id, version, time = change.entity_id, made.version, change.time
    position = (await newest_version(db, dataset_id)).last_position
    async for records in change.batches:
        items = list(map(Item.FromString, records))
        places = {}
        if version > 1:
            ended = await db.fetch(SQL["end_items"], dataset_id, [i.id for i in items], version)
            places = {id_: place for id_, *place in ended}
        rows = [
            (
                dataset_id,
                version,
                time,
                *(places.get(item.id) or (position := position + 1, time)),
                item.id,
                item.status,
                item.input,
                item.expected_output,
                item.metadata,
                list(item.tags.values) if item.HasField("tags") else None,
                item.source_trace_id or None,
                item.source_span_id or None,
            )
            for item in items
        ]
        await insert(db, "items", _COLUMNS, rows)
    await db.execute(
        SQL["add_version"],
        dataset_id,
        version,
        time,
        change.actor.id,
        change.actor.name,
        events.VersionNote.FromString(change.details).message,
        made.item_count,
        made.added,
        made.changed,
        made.removed,
        position,
    )


def describe(event: Message) -> str:
    match event:
        case events.ItemsWritten(change=made):
            return _describe_version("Wrote items", made)
        case events.ItemsImported(change=made):
            return _describe_version("Imported a file", made)
    raise unknown_event(event)


def _describe_version(cause: str, made: events.VersionChange) -> str:
    return (
        f"{cause}, making version {made.version}: {counted(made.added, 'item')} added,"
        f" {made.changed:,} changed, {made.removed:,} removed"
    )


DATASET = Projection("dataset", apply, describe, SQL["forget_dataset"])
