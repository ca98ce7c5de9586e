"""What makes an item valid, and what a set of changes does to a version. No I/O."""

from collections import Counter
from collections.abc import Sequence

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, ITEM_STATUS_ARCHIVED, Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.ids import IdSeries
from evaltrail.core.limits import check_name, check_names, check_size
from evaltrail.core.log.content import Records
from evaltrail.events.v1.dataset_pb2 import VersionChange

_STATUSES = (0, ITEM_STATUS_ACTIVE, ITEM_STATUS_ARCHIVED)


def check_item(item: Item) -> None:
    """Check the fields that are given."""
    check_name("id", item.id)
    jsontext.check("input", item.input)
    jsontext.check("expectedOutput", item.expected_output)
    jsontext.check_object("metadata", item.metadata)
    if item.HasField("tags"):
        check_names("tags", item.tags.values)
    if item.source_trace_id:
        check_name("sourceTraceId", item.source_trace_id)
    if item.source_span_id:
        check_name("sourceSpanId", item.source_span_id)
    if item.status not in _STATUSES:
        raise Invalid('"status" must be active or archived')


def prepare_writes(items: Sequence[Item]) -> list[str]:
    """Check each item, and give an id to those without one. Returns all the ids."""
    fresh = IdSeries()
    for index, item in enumerate(items):
        item.id = item.id or fresh[index]
        item.ClearField("created_at")
        item.ClearField("updated_at")
        try:
            check_item(item)
        except Refusal as refusal:
            raise refusal.at(f"items[{index}]") from None
    ids = [item.id for item in items]
    if len(set(ids)) < len(ids):
        ((repeated, _),) = Counter(ids).most_common(1)
        raise Invalid(f'the id "{repeated}" is given more than once')
    return ids


def edited(before: Item | None, given: Item) -> Item:
    """The item with the given fields changed."""
    if before is None:
        if not given.input:
            raise Invalid(f'"input" is missing, and there is no item "{given.id}" to edit')
        given.status = given.status or ITEM_STATUS_ACTIVE
        return given
    after = Item()
    after.CopyFrom(before)
    if given.HasField("tags"):
        after.ClearField("tags")  # Merging would add to them.
    after.MergeFrom(given)
    return after


def same(left: Item, right: Item) -> bool:
    return (
        left.status == right.status
        and jsontext.same(left.input, right.input)
        and jsontext.same(left.expected_output, right.expected_output)
        and jsontext.same(left.metadata, right.metadata)
        and left.tags.values == right.tags.values
        and left.source_trace_id == right.source_trace_id
        and left.source_span_id == right.source_span_id
    )


def serialize(item: Item) -> bytes:
    record = item.SerializeToString()
    check_size("the item", len(record))
    return record


class NextVersion:
    """Gathers the item states that differ from those of the newest version.

    The counts are of active items: one that is archived is removed, and one brought back is added.
    """

    def __init__(self, version: int, item_count: int) -> None:
        self.records = Records()
        self.added = self.changed = self.removed = 0
        self._version = version
        self._item_count = item_count

    @property
    def version(self) -> int:
        return self._version + bool(self.records.count)

    @property
    def change(self) -> VersionChange:
        return VersionChange(
            version=self.version,
            added=self.added,
            changed=self.changed,
            removed=self.removed,
            item_count=self._item_count + self.added - self.removed,
        )

    def put(self, before: Item | None, after: Item) -> None:
        if before is not None and same(before, after):
            return
        self.records.add(serialize(after))
        was_active = before is not None and before.status == ITEM_STATUS_ACTIVE
        is_active = after.status == ITEM_STATUS_ACTIVE
        self.added += is_active and not was_active
        self.removed += was_active and not is_active
        self.changed += was_active == is_active
