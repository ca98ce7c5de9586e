"""Asking the validating program, which is started when first needed."""

import asyncio
import contextlib
import sys

import msgspec

from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import REQUEST_BYTES_MAX
from evaltrail.core.schemas import validator
from evaltrail.core.schemas.validator import JOB_SECONDS_MAX, Answer, Job


class Validator:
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

    async def violations(self, schema: str, values: list[str]) -> dict[int, tuple[str, str]]:
        """The path and the message for each value that breaks the schema, by its index."""
        return (await self._ask(Job(schema, values))).problems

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
