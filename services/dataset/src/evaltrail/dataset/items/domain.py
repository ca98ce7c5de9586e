"""What makes an item valid, and what a set of changes does to a version. No I/O."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, ITEM_STATUS_ARCHIVED, Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Conflict, Invalid, Refusal
from evaltrail.core.ids import IdSeries
from evaltrail.core.limits import check_name, check_names, check_size
from evaltrail.core.log.content import Records
from evaltrail.events.v1 import dataset_pb2 as events

VersionEvent = (
    events.ItemsWritten
    | events.ItemsImported
    | events.ItemsArchived
    | events.ItemsUnarchived
    | events.ItemsDeleted
    | events.VersionRestored
)
# In place of a status, for an item that a version does not have.
DELETED = -1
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
    after = Item(status=ITEM_STATUS_ACTIVE)
    if before is not None:
        after.CopyFrom(before)
    elif not given.input:
        raise Invalid(f'"input" is missing, and there is no item "{given.id}" to edit')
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


class State(NamedTuple):
    """A dataset at its newest version. A schema is JSON text, or empty for none."""

    version: int = 0
    item_count: int = 0
    input_schema: str = ""
    expected_output_schema: str = ""

    @property
    def has_schemas(self) -> bool:
        return bool(self.input_schema or self.expected_output_schema)

    def require_version(self, expected: int) -> None:
        if expected != self.version:
            raise Conflict(
                f"the dataset is at version {self.version}, not {expected}; read it again",
                reason="STALE_VERSION",
                version=self.version,
            )


class NextVersion:
    """Gathers what differs from the newest version.

    The counts are of active items: one that is archived is removed, and one brought back is added.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.records = Records()
        self.added = self.changed = self.removed = 0
        self.differs = False

    @property
    def version(self) -> int:
        return self.state.version + self.differs

    @property
    def change(self) -> events.VersionChange:
        return events.VersionChange(
            version=self.version,
            added=self.added,
            changed=self.changed,
            removed=self.removed,
            item_count=self.state.item_count + self.added - self.removed,
        )

    def add_all(self, records: Records, active_count: int) -> None:
        """For a dataset that has never had an item."""
        self.records, self.added, self.differs = records, active_count, True

    def put(self, before: Item | None, after: Item) -> None:
        if before is None or not same(before, after):
            self._note(serialize(after), before.status if before else DELETED, after.status)

    def set_status(self, item: Item, status: int) -> None:
        if item.status != status:
            self._note(Item(id=item.id).SerializeToString(), item.status, status)

    def _note(self, record: bytes, status_before: int, status_after: int) -> None:
        self.records.add(record)
        self.differs = True
        was_active, is_active = (
            status_before == ITEM_STATUS_ACTIVE,
            status_after == ITEM_STATUS_ACTIVE,
        )
        self.added += is_active and not was_active
        self.removed += was_active and not is_active
        self.changed += was_active and is_active
