"""Sending an attempt's results to the experiment service, in small batches."""

import asyncio
import contextlib
from collections.abc import Callable
from itertools import count

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.core.limits import MEGABYTE
from evaltrail.experiment.worker.services import Services

BATCH_RESULTS_MAX = 200
BATCH_BYTES_TARGET = 4 * MEGABYTE
# A batch, even an empty one, goes out this often. Its refusal is how a cancelled run stops.
BATCH_SECONDS_MAX = 0.5
# A result waits this long for others, which bounds what a crash or a cancellation loses.
LINGER_SECONDS = 0.1

# Gets each answer, and how many results its batch had.
Follow = Callable[[api.RecordResultsResponse, int], None]


class Recorder:
    def __init__(
        self, services: Services, attempt: api.Attempt, follow: Follow, *, is_eager: bool
    ) -> None:
        """An eager one sends what it has at once."""
        self.unrecorded_cost = 0.0
        self._services = services
        self._attempt = attempt
        self._follow = follow
        self._is_eager = is_eager
        self._results = asyncio.Queue[api.Result | None](2 * BATCH_RESULTS_MAX)

    async def add(self, result: api.Result) -> None:
        await self._results.put(result)

    async def close(self) -> None:
        await self._results.put(None)

    async def run(self) -> None:
        for number in count(1):
            batch = api.RecordResultsRequest(attempt=self._attempt, batch=number)
            is_last = await self._fill(batch)
            batch.cost, self.unrecorded_cost = self.unrecorded_cost, 0
            response = await self._services.call(self._services.work.RecordResults, batch)
            if is_last:
                return
            self._follow(response, len(batch.results))

    async def _fill(self, batch: api.RecordResultsRequest) -> bool:
        size = 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(BATCH_SECONDS_MAX) as waiting:
                while len(batch.results) < BATCH_RESULTS_MAX and size < BATCH_BYTES_TARGET:
                    result = await self._results.get()
                    if result is None:
                        return True
                    if not batch.results:
                        waiting.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
                    batch.results.append(result)
                    size += result.ByteSize()
                    if self._is_eager and self._results.empty():
                        break
        return False
