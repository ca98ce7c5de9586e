"""Running a task and its scorers over cases, side by side."""

import asyncio
import copy
import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import cast

from evaltrail.sdk.outbox import Upload
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.report import printable
from evaltrail.sdk.scoring import Call, Scorers, describe
from evaltrail.sdk.transport import encode
from evaltrail.sdk.types import Row, Summary


@dataclass
class Evaluation:
    """`rows` and `averages` are always there. The rest says how far the upload got."""

    rows: list[Row]
    # Over the rows that have each score. None if no row has it.
    averages: dict[str, float | None]
    # Rows on which the task or a scorer raised.
    error_count: int
    experiment_id: str | None = None
    name: str | None = None
    summary: Summary | None = None
    url: str | None = None
    # Where the rows wait for `evaltrail upload`, if the server did not take them all.
    waiting_in: Path | None = None


class Runner:
    def __init__(self, task: Call, scorers: Scorers) -> None:
        self._task = task
        self._scorers = scorers
        self._rows: dict[int, Row] = {}

    async def run(
        self, cases: list[Row], repetitions: int, concurrency: int, upload: Upload, quiet: bool
    ) -> None:
        jobs = enumerate(itertools.product(enumerate(cases, 1), range(1, repetitions + 1)))

        async def work() -> None:
            for index, ((number, case), repetition) in jobs:
                self._rows[index], encoded = await self._row(f"{number}#{repetition}", case)
                upload.waiting.append(encoded)
                bar.advance(shown)
                await asyncio.sleep(0)  # A task that never waits must not keep the upload waiting.

        with progress_bar(hidden=quiet) as bar:
            shown = bar.add_task(
                printable(upload.heading.experiment["name"]), total=len(cases) * repetitions
            )
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work())

    async def _row(self, id_: str, case: Row) -> tuple[Row, bytes]:
        row: Row = {"id": id_, **case}
        # Copies, so a task that changes its input changes neither the record nor a repetition.
        values = copy.deepcopy({name: case.get(name) for name in ("input", "expected", "metadata")})
        start, began = time.time(), time.perf_counter()
        try:
            row["output"] = values["output"] = await self._task(values)
            row["metrics"] = {"start": start, "end": start + time.perf_counter() - began}
            values["input"] = case["input"]
            await self._scorers.score(row, values)
            return row, encode(row)
        except Exception as error:
            row = cast(Row, {"id": id_, **case, "error": describe(error)})
            return row, encode(row)

    def result(self, experiment_id: str | None, waiting_in: Path | None) -> Evaluation:
        rows = [row for _, row in sorted(self._rows.items())]
        averages = {}
        for name in self._scorers.names:
            values = [row["scores"][name] for row in rows if name in row.get("scores", ())]
            averages[name] = fmean(values) if values else None
        errors = sum(
            "error" in row or any("error" in d for d in row.get("scoreDetails", {}).values())
            for row in rows
        )
        return Evaluation(rows, averages, errors, experiment_id, waiting_in=waiting_in)
