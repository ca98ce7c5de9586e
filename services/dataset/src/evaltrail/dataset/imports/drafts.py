"""Reading a whole file into checked items, before any lock is taken."""

from array import array
from functools import lru_cache
from typing import IO

from evaltrail.api.v1.dataset_pb2 import (
    ITEM_STATUS_ACTIVE,
    ImportItemsResponse,
    ImportOptions,
    Item,
)
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.ids import IdSeries
from evaltrail.core.log.content import Records
from evaltrail.dataset.files.grids import COLUMNS_MAX
from evaltrail.dataset.files.opening import open_table
from evaltrail.dataset.files.rows import BadRow, Table, check_row_count
from evaltrail.dataset.imports.columns import ColumnMapping, RowShape
from evaltrail.dataset.items.domain import check_item, serialize

ERRORS_MAX = 1000
PREVIEW_ITEMS = 10
_ERROR_CHARACTERS_MAX = 500


def report_failure(report: ImportItemsResponse, line: int, message: str) -> None:
    report.failed += 1
    if report.failed <= ERRORS_MAX:
        report.errors.add(line=line, message=message[:_ERROR_CHARACTERS_MAX])


def require_some(good_rows: int, report: ImportItemsResponse) -> None:
    if not good_rows:
        problems = "; ".join(f"line {error.line}: {error.message}" for error in report.errors[:3])
        raise Invalid(
            f"no row could be imported: {problems}" if problems else "the file has no rows"
        )


class Drafts:
    """The good rows of a file as new items, and a report on the reading."""

    def __init__(self) -> None:
        self.records = Records()
        self.active_count = 0
        self.lines = array("q")
        # The line of each id that the file itself gives.
        self.own_ids: dict[str, int] = {}
        self.report = ImportItemsResponse()

    def add(self, line: int, item: Item, has_own_id: bool) -> None:
        check_item(item)
        record = serialize(item)
        if has_own_id and (first := self.own_ids.setdefault(item.id, line)) != line:
            raise Invalid(f'the id "{item.id}" is already on line {first}')
        self.records.add(record)
        self.active_count += item.status == ITEM_STATUS_ACTIVE
        self.lines.append(line)
        if len(self.lines) <= PREVIEW_ITEMS:
            self.report.preview.append(item)


def read_drafts(file: IO[bytes], options: ImportOptions) -> Drafts:
    mapping = ColumnMapping(options.mapping)
    drafts = Drafts()
    with open_table(file, options, mapping.header_score) as table:
        columns = _read_rows(table, mapping, drafts)
    report = drafts.report
    if columns:
        mapping.check_file(columns)
    require_some(drafts.records.count, report)
    report.MergeFrom(
        ImportItemsResponse(
            columns=columns,
            mapping={name: mapping.field_of(name) for name in columns},
            format=table.format,
            encoding=table.encoding,
            delimiter=table.delimiter,
            header_line=table.header_line,
            sheet=table.sheet,
        )
    )
    return drafts


def _read_rows(table: Table, mapping: ColumnMapping, drafts: Drafts) -> list[str]:
    """Returns every column name that was seen."""
    seen = dict.fromkeys(table.columns or ())
    expected = table.columns or mapping.asked_columns

    @lru_cache(maxsize=256)
    def shape_of(columns: tuple[str, ...]) -> RowShape:
        if len(seen) < COLUMNS_MAX:
            seen.update(dict.fromkeys(columns))
        return RowShape(mapping, columns, [*expected, *columns])

    if table.columns:  # A fault in the header is the file's, not each row's.
        mapping.check_file(table.columns)
        shape_of(table.columns)
    fresh = IdSeries()
    for number, row in enumerate(table.rows):
        check_row_count(number + 1)
        if isinstance(row, BadRow):
            report_failure(drafts.report, *row)
            continue
        line, columns, cells = row
        fresh_id = fresh[number]
        try:
            item = shape_of(columns).item(cells, fresh_id)
            drafts.add(line, item, has_own_id=item.id != fresh_id)
        except Refusal as refusal:
            report_failure(drafts.report, line, str(refusal))
    return list(seen)
