"""Which column goes to which field, and the item that a row then makes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import msgspec

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, ITEM_STATUS_ARCHIVED, Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.exports.cells import TYPES_COLUMN, Cell
from evaltrail.dataset.items.exporting import ARCHIVED, STATUS_COLUMN

INPUT, EXPECTED, METADATA, TAGS, ID, SKIP = (
    "input",
    "expectedOutput",
    "metadata",
    "tags",
    "id",
    "skip",
)
TRACE, SPAN = "sourceTraceId", "sourceSpanId"
FIELDS = (INPUT, EXPECTED, METADATA, TAGS, ID, SKIP, TRACE, SPAN, STATUS_COLUMN)
# How pandas writes a list into a cell.
_PYTHON_LIST = re.compile(r"\[(?:'[^'\\]*',? ?)+\]")
_LISTED_COLUMNS_MAX = 30
_decode_tags = msgspec.json.Decoder(list[str | int] | str | None).decode


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """The name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


_FIELDS_BY_NAME = {simplified(field): field for field in FIELDS}


def listing(columns: Sequence[str]) -> str:
    shown = ", ".join(f'"{name[:60]}"' for name in columns[:_LISTED_COLUMNS_MAX])
    return shown + (" and more" if len(columns) > _LISTED_COLUMNS_MAX else "")


class ColumnMapping:
    def __init__(self, asked: Mapping[str, str]) -> None:
        self._asked: dict[str, str] = {}
        for column, field in sorted(asked.items()):
            if simplified(field) not in _FIELDS_BY_NAME:
                raise Invalid(f'"{column}" is mapped to "{field}"; choose from {", ".join(FIELDS)}')
            self._asked[column] = _FIELDS_BY_NAME[simplified(field)]
        self.asked_columns = tuple(self._asked)
        self._asked_loosely = {simplified(name): field for name, field in self._asked.items()}

    def _named_field(self, column: str) -> str | None:
        if column == TYPES_COLUMN:
            return SKIP
        name = simplified(column)
        if asked := self._asked.get(column) or self._asked_loosely.get(name):
            return asked
        field = _FIELDS_BY_NAME.get(name)
        # There is one id, so the column chosen for it displaces one that is only named so.
        return None if field == SKIP or (field == ID and ID in self._asked.values()) else field

    def field_of(self, column: str) -> str:
        return self._named_field(column) or METADATA

    def header_score(self, names: Sequence[str]) -> int:
        fields = [self._named_field(name) for name in names if len(name) < 1000]
        return len(fields) - fields.count(None) if INPUT in fields else 0

    def check_file(self, columns: Sequence[str]) -> None:
        """Refuse a file that lacks an input, or a column that the mapping names."""
        found = set(map(simplified, columns))
        if missing := [name for name in self._asked if simplified(name) not in found]:
            raise Invalid(
                f"the mapping names {listing(missing)}, but the columns are {listing(columns)}",
                reason="UNKNOWN_COLUMN",
            )
        if INPUT not in map(self.field_of, columns):
            raise Invalid(
                f'there is no "input" column; map one of these to it: {listing(columns)}',
                reason="NO_INPUT_COLUMN",
                # For a page to offer. An error must fit in a reply's trailers.
                columns=named if len((named := jsontext.encode(columns)).encode()) < 2500 else "[]",
            )


class RowShape:
    """Makes items from rows with one list of columns."""

    def __init__(
        self, mapping: ColumnMapping, columns: Sequence[str], file_columns: Sequence[str]
    ) -> None:
        for name, count in Counter(columns).items():
            if count > 1 and mapping.field_of(name) != SKIP:
                raise Invalid(f'{count} columns are named "{name}"; rename all but one')
        places: dict[str, list[tuple[str, int]]] = {field: [] for field in FIELDS}
        for index, name in enumerate(columns):
            places[mapping.field_of(name)].append((name, index))
        if len(places[ID]) > 1:
            raise Invalid(f"only one of {listing([name for name, _ in places[ID]])} can be the id")
        self._places = places
        self._is_export = any(places[field] for field in (TRACE, SPAN, STATUS_COLUMN))
        self._metadata_objects = [p for p in places[METADATA] if simplified(p[0]) == METADATA]
        self._metadata_members = [p for p in places[METADATA] if simplified(p[0]) != METADATA]
        # Counted over the file, so that a JSON row which lacks one of them keeps the others' names.
        distinct = {simplified(name): name for name in file_columns}.values()
        self._widths = Counter(map(mapping.field_of, distinct))

    def item(self, cells: Sequence[Cell], fresh_id: str) -> Item:
        item = Item(
            id=self._name(ID, cells) or fresh_id,
            input=self._value(INPUT, cells),
            expected_output=self._value(EXPECTED, cells),
            metadata=self._metadata(cells),
            status=ITEM_STATUS_ACTIVE,
        )
        if not item.input:
            raise Invalid('"input" is empty; fill it in, or choose another column')
        for name, index in self._places[TAGS]:
            if tags := _tags(name, cells[index]):
                item.tags.values.extend(tags)
        if self._is_export:
            item.MergeFrom(
                Item(
                    source_trace_id=self._name(TRACE, cells), source_span_id=self._name(SPAN, cells)
                )
            )
            if self._name(STATUS_COLUMN, cells) == ARCHIVED:
                item.status = ITEM_STATUS_ARCHIVED
        return item

    def _value(self, field: str, cells: Sequence[Cell]) -> str:
        places = self._places[field]
        if len(places) == 1 and self._widths[field] <= 1:
            cell = cells[places[0][1]]
            return jsontext.encode(cell) if cell else ""
        members = {name: cells[index] for name, index in places if cells[index]}
        return jsontext.encode(members) if members else ""

    def _name(self, field: str, cells: Sequence[Cell]) -> str | None:
        for name, index in self._places[field]:
            cell = cells[index]
            if isinstance(cell, str):
                return cell if cell.strip() else None
            written = bytes(cell).decode()
            if written[0] in "{[":
                raise Invalid(f'"{name}" must be text or a number')
            return None if written == "null" else jsontext.plain(written)
        return None

    def _metadata(self, cells: Sequence[Cell]) -> str:
        members = {name: cells[index] for name, index in self._metadata_members if cells[index]}
        for name, index in self._metadata_objects:
            cell = cells[index]
            written = cell if isinstance(cell, str) else jsontext.plain(cell)
            if not written.strip():
                continue
            jsontext.check_object(name, written)
            if not members and len(self._metadata_objects) == 1:
                return written
            own = jsontext.members(written)
            if clash := [key for key in own if key in members]:
                raise Invalid(f'"{name}" has the key "{clash[0]}", which is also a column')
            members = {**own, **members}
        return jsontext.encode(members) if members else ""


def _tags(column: str, cell: Cell) -> list[str]:
    """An array, or text with commas or semicolons between the tags."""
    try:
        tags = cell if isinstance(cell, str) else _decode_tags(cell)
    except msgspec.ValidationError:
        raise Invalid(f'"{column}" must be text, or an array of text') from None
    if isinstance(tags, str) and (listed := _PYTHON_LIST.fullmatch(tags)):
        return re.findall("'([^']*)'", listed[0])
    if isinstance(tags, str):
        if tags.startswith(("['", '["')):
            raise Invalid(f'"{column}" looks like a list, but is not a JSON array')
        return [tag.strip() for tag in re.split("[,;]", tags) if tag.strip()]
    return [str(tag) for tag in tags or ()]
