"""Checking schemas, and items against them."""

import asyncio
import contextlib
import sys
from collections.abc import Sequence

import msgspec

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ACTIVE, Item
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import REQUEST_BYTES_MAX
from evaltrail.core.store.projection import counted
from evaltrail.core.store.sql import Db
from evaltrail.dataset.items import reading
from evaltrail.dataset.items.domain import State
from evaltrail.dataset.schemas import validator
from evaltrail.dataset.schemas.validator import JOB_SECONDS_MAX, Answer, Job

_NAMED_ITEMS_MAX = 5


class SchemaChecker:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None

    async def close(self) -> None:
        process, self._process = self._process, None
        if process and process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def checked_schema(self, field: str, schema: str) -> str:
        """The schema as it is stored: empty for none."""
        jsontext.check(field, schema)
        if not jsontext.is_given(schema):
            return ""
        if problem := (await self._ask(Job(schema, ["null"]))).schema_problem:
            raise Invalid(f'"{field}" is not a JSON Schema that stands by itself: {problem}')
        return schema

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
                answer, indexes = await self._ask(Job(schema, list(values.values()))), list(values)
                found |= {
                    indexes[at]: f"{field}{path}: {text}"
                    for at, (path, text) in answer.problems.items()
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

    async def _ask(self, job: Job) -> Answer:
        async with self._turn:
            if self._process is None or self._process.returncode is not None:
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", validator.__name__),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    limit=REQUEST_BYTES_MAX,
                )
            jobs, answers, line = self._process.stdin, self._process.stdout, b""
            assert jobs is not None and answers is not None  # noqa: PT018
            try:
                jobs.write(msgspec.json.encode(job) + b"\n")
                line = await answers.readline()
            finally:
                if not line:  # It has ended, or a later job would get this one's answer.
                    await self.close()
        if not line:
            raise Invalid(
                f"the schema takes over {JOB_SECONDS_MAX} seconds to check; simplify it",
                reason="SCHEMA_TOO_COSTLY",
            )
        return msgspec.json.decode(line, type=Answer)


def _refuse(count: int, problems: dict[str, str]) -> None:
    if count:
        named = [f'"{id_}" ({problem})' for id_, problem in problems.items()][:_NAMED_ITEMS_MAX]
        raise Invalid(
            f"{counted(count, 'item')} would break the schema: {'; '.join(named)}",
            reason="SCHEMA_VIOLATION",
            count=count,
        )
