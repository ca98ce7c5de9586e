"""Matching a file's rows to the items that a dataset already has."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Conflict, Invalid
from evaltrail.core.store.sql import Db
from evaltrail.core.wording import counted
from evaltrail.dataset.imports import columns
from evaltrail.dataset.imports.drafts import Drafts, report_failure, require_some
from evaltrail.dataset.items import reading
from evaltrail.dataset.items.domain import NextVersion
from evaltrail.dataset.items.schemas import SchemaChecker

# What an item is matched by, given its input and metadata.
KeyOf = Callable[[str, str], int]


def key_function(key: str, report: api.ImportItemsResponse) -> tuple[bool, KeyOf]:
    """Whether ids match first, and what the other rows match by."""
    named = [
        name
        for name in report.columns
        if key and columns.simplified(name) == columns.simplified(key)
    ]
    field = report.mapping[named[0]] if named else columns.simplified(key) or columns.ID
    if field == columns.ID and key and columns.ID not in report.mapping.values():
        raise Invalid(f"there is no id column to match by: {columns.listing(report.columns)}")
    is_whole_input = not named or list(report.mapping.values()).count(columns.INPUT) == 1
    if field == columns.ID or (field == columns.INPUT and is_whole_input):
        return field == columns.ID, lambda input_, _metadata: jsontext.value_key(input_)
    is_whole_metadata = columns.simplified(key) == columns.METADATA
    if not named or is_whole_metadata or field not in (columns.INPUT, columns.METADATA):
        raise Invalid(
            f'"key" must be id, input, or a column of the input or the metadata, not "{key}"'
        )

    def member_key(input_: str, metadata: str) -> int:
        value = jsontext.members(input_ if field == columns.INPUT else metadata).get(named[0])
        return jsontext.value_key(input_) if value is None else hash(jsontext.plain(value))

    return False, member_key


class Matcher:
    """Works out the next version, and completes the report. Made anew for each attempt."""

    def __init__(
        self,
        db: Db,
        checker: SchemaChecker,
        dataset_id: str,
        drafts: Drafts,
        options: api.ImportOptions,
    ) -> None:
        self._db = db
        self._checker = checker
        self._dataset_id = dataset_id
        self._drafts = drafts
        self._mode = options.mode
        self._by_id, self._key_of = key_function(options.key, drafts.report)
        self._waiting: dict[int, list[str]] = defaultdict(list)
        self._matched: set[str] = set()
        self.report = api.ImportItemsResponse()
        self.report.CopyFrom(drafts.report)

    async def plan(self) -> NextVersion:
        made = NextVersion(await reading.read_state(self._db, self._dataset_id))
        report, drafts = self.report, self._drafts
        if made.state.version == 0 and not made.state.has_schemas:
            made.add_all(drafts.records, drafts.active_count)
        else:
            await self._compare(made.state.version, made)
        report.dataset_id, report.version = self._dataset_id, made.version
        report.imported = drafts.records.count - (report.failed - drafts.report.failed)
        require_some(report.imported, report)
        report.added, report.changed, report.removed = made.added, made.changed, made.removed
        report.errors.sort(key=lambda error: error.line)
        return made

    async def _compare(self, version: int, made: NextVersion) -> None:
        all_by_id = self._by_id and len(self._drafts.own_ids) == self._drafts.records.count
        if self._mode != api.IMPORT_MODE_APPEND and not all_by_id:
            await self._index(version)
        done = 0
        for records in self._drafts.records.batches():
            lines = self._drafts.lines[done : done + len(records)]
            await self._place(list(map(Item.FromString, records)), lines, made)
            done += len(records)
        if self._matched and not self._mode:
            raise Conflict(
                f"the dataset already has items for {counted(len(self._matched), 'row')} of this"
                ' file. Choose a mode: "upsert" replaces them, "sync" also archives the'
                ' items that the file lacks, and "append" adds every row again',
                reason="IMPORT_MODE_NEEDED",
                matched=len(self._matched),
            )
        if self._mode == api.IMPORT_MODE_SYNC and not self.report.failed:
            await self._archive_unmatched(version, made)

    async def _index(self, version: int) -> None:
        """Rows that repeat a key take its items in order, the active ones first."""
        archived = []
        async for rows in reading.scan_items(self._db, self._dataset_id, version):
            for row in rows:
                key = self._key_of(row["input"], row["metadata"])
                if self._by_id and row["id"] in self._drafts.own_ids:
                    continue
                if row["status"] == api.ITEM_STATUS_ACTIVE:
                    self._waiting[key].append(row["id"])
                else:
                    archived.append((key, row["id"]))
        for key, item_id in archived:
            self._waiting[key].append(item_id)
        for ids in self._waiting.values():
            ids.reverse()

    def _match(self, item: Item) -> str | None:
        """The id of the item that this row would replace, if there is such an item."""
        if self._mode == api.IMPORT_MODE_APPEND:
            return None
        if self._by_id and item.id in self._drafts.own_ids:
            return item.id
        waiting = self._waiting.get(self._key_of(item.input, item.metadata))
        return waiting.pop() if waiting else None

    async def _place(self, items: list[Item], lines: Sequence[int], made: NextVersion) -> None:
        matches = [self._match(item) for item in items]
        own_ids = (item.id for item in items if item.id in self._drafts.own_ids)
        present = await reading.present_items(
            self._db, self._dataset_id, {*filter(None, matches), *own_ids}
        )
        problems = await self._checker.problems(made.state, items)
        for index, (item, match) in enumerate(zip(items, matches, strict=True)):
            before = present.get(match or "")
            if before is None and item.id in present:
                problems[index] = f'another item has the id "{item.id}"'
            if index in problems:
                report_failure(self.report, lines[index], problems[index])
                continue
            if before is not None:
                self._matched.add(before.id)
                self._carry_over(before, item)
            made.put(before, item)

    def _carry_over(self, before: Item, after: Item) -> None:
        """Keep what a file cannot be expected to know."""
        after.id = before.id
        if before.source_trace_id and not after.source_trace_id:
            after.source_trace_id, after.source_span_id = (
                before.source_trace_id,
                before.source_span_id,
            )
        if self._mode == api.IMPORT_MODE_UPSERT and before.status == api.ITEM_STATUS_ARCHIVED:
            after.status = before.status

    async def _archive_unmatched(self, version: int, made: NextVersion) -> None:
        async for rows in reading.scan_items(self._db, self._dataset_id, version):
            for row in rows:
                if row["status"] == api.ITEM_STATUS_ACTIVE and row["id"] not in self._matched:
                    after = reading.item_of(row)
                    after.status = api.ITEM_STATUS_ARCHIVED
                    made.put(reading.item_of(row), after)
