"""A dataset's events in, its versions, items, labels and schemas out."""

from asyncpg import Record
from google.protobuf.message import Message

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, ITEM_STATUS_ARCHIVED, Dataset, Item
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db, insert
from evaltrail.core.wording import counted
from evaltrail.dataset.items.domain import VersionEvent
from evaltrail.dataset.items.reading import newest_version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Positions

_CAUSES = {
    events.ItemsWritten: "Wrote items",
    events.ItemsImported: "Imported a file",
    events.ItemsArchived: "Archived items",
    events.ItemsUnarchived: "Unarchived items",
    events.ItemsDeleted: "Deleted items",
    events.VersionRestored: "Restored version {0.restored}",
}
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
    dataset_id = change.entity_id
    match change.event:
        case events.SchemasChanged():
            given = Dataset.FromString(change.details)
            await db.execute(
                SQL["set_schemas"], dataset_id, given.input_schema, given.expected_output_schema
            )
        case events.LabelSet(label=label, version=version):
            await db.execute(SQL["set_label"], dataset_id, label, version)
        case events.LabelRemoved(label=label):
            await db.execute(SQL["remove_label"], dataset_id, label)
        case events.ItemsErased(change=made, count=count):
            positions = list(Positions.FromString(change.details).positions)
            await db.execute(SQL["erase_items"], dataset_id, positions, ITEM_STATUS_ACTIVE)
            await _note_version(db, change, made, f"Erased {counted(count, 'item')}", None)
        case event if isinstance(event, VersionEvent):
            await _add_version(db, change, event.change)
        case event:
            raise unknown_event(event)


async def _add_version(db: Db, change: Change, made: events.VersionChange) -> None:
    dataset_id, version = change.entity_id, made.version
    position = None
    if isinstance(change.event, events.VersionRestored):
        await db.execute(
            SQL["restore_items"], dataset_id, change.event.restored, version, change.time
        )
    async for records in change.batches:
        items = list(map(Item.FromString, records))
        named = (dataset_id, [item.id for item in items], version)
        match change.event:
            case events.ItemsArchived():
                await db.execute(SQL["set_status"], *named, change.time, ITEM_STATUS_ARCHIVED)
            case events.ItemsUnarchived():
                await db.execute(SQL["set_status"], *named, change.time, ITEM_STATUS_ACTIVE)
            case events.ItemsDeleted():
                await db.execute(SQL["end_items"], *named)
            case _:
                ended = await db.fetch(SQL["end_items"], *named) if version > 1 else []
                position = await _add_states(db, change, version, items, ended, position)
    message = events.VersionNote.FromString(change.details).message
    await _note_version(db, change, made, message, position)


async def _note_version(
    db: Db, change: Change, made: events.VersionChange, message: str, position: int | None
) -> None:
    await db.execute(
        SQL["add_version"],
        *(change.entity_id, made.version, change.time, change.actor.id, change.actor.name, message),
        *(made.item_count, made.added, made.changed, made.removed, position),
    )


async def _add_states(
    db: Db, change: Change, version: int, items: list[Item], ended: list[Record], last: int | None
) -> int | None:
    """An edited item keeps its place, and a new one takes the next.

    Returns the last position, which is None until a new item needs it.
    """
    if last is None and len(ended) < len(items):
        last = (await newest_version(db, change.entity_id)).last_position
    position = last or 0
    places = {id_: place for id_, *place in ended}
    dataset_id, time = change.entity_id, change.time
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
    await insert(db, "items", _COLUMNS, rows, len(rows))
    return None if last is None else position


def describe(event: Message) -> str:
    match event:
        case events.SchemasChanged():
            return "Changed the schemas"
        case events.LabelSet(label=label, version=version):
            return f'Pointed the label "{label}" at version {version}'
        case events.LabelRemoved(label=label):
            return f'Removed the label "{label}"'
        case events.ItemsErased(change=made, count=count):
            return (
                f"Erased {counted(count, 'item')} from every version, making version {made.version}"
            )
        case _ if isinstance(event, VersionEvent):
            made = event.change
            cause = _CAUSES[type(event)].format(event)
            return (
                f"{cause}, making version {made.version}: {counted(made.added, 'item')} added,"
                f" {made.changed:,} changed, {made.removed:,} removed"
            )
    raise unknown_event(event)


DATASET = Projection("dataset", apply, describe, SQL["forget_dataset"])
