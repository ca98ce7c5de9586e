"""Datasets, labels and items, before and after each of their events."""

from typing import Literal, get_args

from evaltrail.api.v1.dataset_pb2 import Dataset, Item, ItemChange
from evaltrail.core.audit.fields import Fields, change_of, fields_of, named
from evaltrail.core.audit.past import Past, Step
from evaltrail.core.audit.stories import Changes, Story, Things, folded
from evaltrail.core.scanning import scan
from evaltrail.dataset.history import differences
from evaltrail.dataset.items.domain import VersionEvent
from evaltrail.dataset.items.reading import ANY_STATUS
from evaltrail.events.v1 import dataset_pb2 as events

_PAST_ITEMS = 1 << 60


def _dataset(things: Things, step: Step) -> None:
    dataset = things.setdefault(("dataset", step.target_id), {})
    given = Dataset.FromString(step.details)
    if given.metadata == "{}":  # It is how none is read, and so how an edit stores none.
        given.ClearField("metadata")
    match step.event:
        case events.DatasetCreated(name=name):
            dataset |= named(name=name) | fields_of(given)
        case events.DatasetUpdated(name=name):
            dataset |= named(name=name, description=None, metadata=None) | fields_of(given)
        case events.SchemasChanged():
            dataset |= named(inputSchema=None, expectedOutputSchema=None) | fields_of(given)
        case events.DatasetDeleted() | events.DatasetUndeleted():
            dataset |= named(deleted=isinstance(step.event, events.DatasetDeleted) or None)


def _label(things: Things, step: Step) -> None:
    match step.event:
        case events.LabelSet(label=label, version=version):
            things["label", label] = named(version=version)
        case events.LabelRemoved(label=label):
            del things["label", label]


async def _items(past: Past, after: int, wanted: int) -> Changes:
    """The tables keep every state of every item, so this needs no replay."""
    assert isinstance(past.event, VersionEvent)
    if (await past.erasures(past.entity)).is_everything:
        past.is_erased = True
        return
    version = past.event.change.version
    fetch = await differences.differences(
        past.store, past.entity.id, version - 1, version, ANY_STATUS
    )
    async for rows in scan(fetch, after, wanted):
        for row in rows:
            change = differences.change_of(row)
            states = _state(change, "before"), _state(change, "after")
            yield row["position"], change_of("item", change.id, *states)
    if (await past.erasures(past.entity)).rewritten_at:
        for position in range(await _count_erased(past, past.event))[max(0, after - _PAST_ITEMS) :]:
            yield _PAST_ITEMS + position + 1, past.erased("item")


async def _count_erased(past: Past, event: VersionEvent) -> int:
    """The tables have no trace of those, so they come after the others."""
    made = event.change
    if isinstance(event, events.VersionRestored):  # It has no records to leave tombstones in.
        async with past.store.reading() as db:
            left = await differences.count_differences(
                db, past.entity.id, made.version - 1, made.version
            )
        return max(0, made.added + made.changed + made.removed - sum(left))
    count = 0
    async for record in past.records():
        count += await past.is_tombstone(Item.FromString(record).id)
    return count


def _state(change: ItemChange, side: Literal["before", "after"]) -> Fields | None:
    if not change.HasField(side):
        return None
    return fields_of(getattr(change, side)) | named(createdAt=None, updatedAt=None)


STORIES = {
    **folded(
        _dataset,
        *(events.DatasetCreated, events.DatasetUpdated, events.SchemasChanged),
        *(events.DatasetDeleted, events.DatasetUndeleted),
    ),
    **folded(_label, events.LabelSet, events.LabelRemoved),
    **dict.fromkeys(get_args(VersionEvent), Story(_items, events.VersionNote)),
}
