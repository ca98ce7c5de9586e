"""Checking items against their dataset's schemas."""

from collections.abc import Sequence

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.schemas.checking import Validator
from evaltrail.core.store.sql import Db
from evaltrail.core.wording import counted
from evaltrail.dataset.items import reading
from evaltrail.dataset.items.domain import State

_NAMED_ITEMS_MAX = 5


class SchemaChecker(Validator):
    async def problems(self, state: State, items: Sequence[Item]) -> dict[int, str]:
        """What is wrong with each active item that breaks a schema, by its index."""
        found: dict[int, str] = {}
        if not state.has_schemas:
            return found
        active = {i: item for i, item in enumerate(items) if item.status == ITEM_STATUS_ACTIVE}
        inputs = {i: item.input for i, item in active.items()}
        expected = {
            i: item.expected_output
            for i, item in active.items()
            if jsontext.is_given(item.expected_output)
        }
        for field, schema, values in (
            ("expectedOutput", state.expected_output_schema, expected),
            ("input", state.input_schema, inputs),
        ):
            if schema and values:
                broken, indexes = await self.violations(schema, list(values.values())), list(values)
                found |= {
                    indexes[at]: f"{field}{path}: {text}" for at, (path, text) in broken.items()
                }
        return dict(sorted(found.items()))

    async def require_valid(self, state: State, items: Sequence[Item]) -> None:
        problems = await self.problems(state, items)
        _refuse(len(problems), {items[index].id: problem for index, problem in problems.items()})

    async def require_valid_version(self, db: Db, dataset_id: str, state: State) -> None:
        if not state.has_schemas:
            return
        count, first = 0, dict[str, str]()
        async for rows in reading.scan_items(db, dataset_id, state.version, ITEM_STATUS_ACTIVE):
            problems = await self.problems(state, list(map(reading.item_of, rows)))
            if count < _NAMED_ITEMS_MAX:
                first |= {rows[index]["id"]: problem for index, problem in problems.items()}
            count += len(problems)
        _refuse(count, first)


def _refuse(count: int, problems: dict[str, str]) -> None:
    if count:
        named = [f'"{id_}" ({problem})' for id_, problem in problems.items()][:_NAMED_ITEMS_MAX]
        raise Invalid(
            f"{counted(count, 'item')} would break the schema: {'; '.join(named)}",
            reason="SCHEMA_VIOLATION",
            count=count,
        )
