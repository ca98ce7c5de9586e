"""One attempt at one slice: which task begins when, and when no more should."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.experiment.models.failures import CannotGoOn
from evaltrail.experiment.worker.budget import Budget
from evaltrail.experiment.worker.recorder import Recorder
from evaltrail.experiment.worker.row_maker import RowMaker
from evaltrail.experiment.worker.tools import Tools


class SliceAttempt:
    def __init__(self, claim: api.ClaimSliceResponse, tools: Tools) -> None:
        run = claim.run
        self._slice, self._services = claim.attempt.slice, tools.services
        self._finish = api.FinishSliceRequest(attempt=claim.attempt)
        self._maker = RowMaker(claim, tools)
        self._lanes = asyncio.Semaphore(claim.concurrency)
        self._budget = None
        if claim.HasField("budget"):
            self._budget = Budget(claim.budget, run.cost / max(1, run.progress.generated))
        # A stopping test needs whole rows in their random order, whichever answer comes first.
        # The window bounds the calls that are made beyond those that it has seen.
        self._is_ordered, self._is_settled = run.HasField("stop_early"), False
        self._window = asyncio.Semaphore(2 * claim.concurrency)
        self._recorder = Recorder(
            tools.services, claim.attempt, self._follow, is_eager=self._is_ordered
        )

    async def run(self) -> api.FinishSliceRequest:
        try:
            async with asyncio.TaskGroup() as recording:
                recording.create_task(self._recorder.run())
                try:
                    await self._work()
                except* CannotGoOn as failures:  # What has been paid for is still recorded.
                    self._finish.error = str(failures.exceptions[0])
                await self._recorder.close()
        except* CannotGoOn as failures:
            self._finish.error = str(failures.exceptions[0])
        return self._finish

    def _follow(self, response: api.RecordResultsResponse, count: int) -> None:
        self._maker.follow(response.connections)
        self._is_settled |= response.is_settled
        for _ in range(count if self._is_ordered else 0):
            self._window.release()

    async def _work(self) -> None:
        previous: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as rows, contextlib.aclosing(self._tasks()) as tasks:
            async for task in tasks:
                await self._lanes.acquire()
                if self._is_ordered:
                    await self._window.acquire()
                if self._is_settled and not task.exists:
                    return
                budget = self._budget if self._budget and self._maker.needs_calls(task) else None
                size, generates = len(task.row.input), not task.row.output
                if budget and not await budget.admit(size, generates=generates):
                    self._finish.is_out_of_money = True
                    return
                begun = rows.create_task(self._do(task, budget, previous))
                previous = begun if self._is_ordered else None

    async def _do(
        self, task: api.Task, budget: Budget | None, previous: asyncio.Task[None] | None
    ) -> None:
        costs = []

        def spend(cost: float) -> None:
            costs.append(cost)
            self._recorder.unrecorded_cost += cost

        record = self._recorder.add
        result = await self._maker.make(task, spend, None if self._is_ordered else record)
        if budget:
            is_typical = bool(costs) and not result.row.error
            budget.settle(len(task.row.input), sum(costs), is_typical=is_typical)
        if self._is_ordered:
            self._lanes.release()
            if previous:
                await previous
            await record(result)
        else:
            await record(result)
            self._lanes.release()

    async def _tasks(self) -> AsyncGenerator[api.Task, None]:
        """Each page is fetched while the one before is worked on."""

        def fetch(cursor: api.TaskCursor | None) -> asyncio.Task[api.ListTasksResponse]:
            request = api.ListTasksRequest(slice=self._slice, cursor=cursor)
            return asyncio.create_task(self._services.call(self._services.work.ListTasks, request))

        ahead: asyncio.Task[api.ListTasksResponse] | None = fetch(None)
        try:
            while ahead:
                page = await ahead
                ahead = fetch(page.cursor) if page.HasField("cursor") else None
                for task in page.tasks:
                    yield task
        finally:
            if ahead:
                ahead.cancel()
