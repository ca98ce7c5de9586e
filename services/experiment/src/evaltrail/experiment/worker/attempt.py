"""One attempt at one slice: items in, model calls side by side, rows out in small batches."""

import asyncio
import contextlib

import aiohttp

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.limits import MEGABYTE
from evaltrail.experiment.runs import evaluators, prompts
from evaltrail.experiment.runs.items import items_request
from evaltrail.experiment.worker.model import CallFailed, CannotGoOn, Model
from evaltrail.experiment.worker.services import Services

PAGE_ITEMS = 500
BATCH_ROWS_MAX = 200
BATCH_BYTES_TARGET = 4 * MEGABYTE
# A batch, even an empty one, goes out this often. Its refusal is how a cancelled run stops.
BATCH_SECONDS_MAX = 0.5


def row_id(item: Item) -> str:
    """The same in every attempt, so a repeated model call cannot make a second row."""
    return f"{item.id}#1"


class SliceAttempt:
    def __init__(
        self, claim: api.ClaimSliceResponse, services: Services, session: aiohttp.ClientSession
    ) -> None:
        self._claim = claim
        self._services = services
        fields = {**jsontext.members(claim.run.parameters), "model": claim.run.model}
        self._model = Model(session, claim.base_url, claim.secrets, fields)
        self._items = asyncio.Queue[Item | None](claim.concurrency)
        self._rows = asyncio.Queue[Row | None](2 * BATCH_ROWS_MAX)

    async def run(self) -> str | None:
        """Returns why the run cannot go on, if it cannot."""
        error = None
        async with asyncio.TaskGroup() as recording:
            recording.create_task(self._record())
            try:
                async with asyncio.TaskGroup() as generating:
                    generating.create_task(self._fetch())
                    for _ in range(self._claim.concurrency):
                        generating.create_task(self._generate())
            except* CannotGoOn as failures:
                error = str(failures.exceptions[0])
            await self._rows.put(None)
        return error

    async def _fetch(self) -> None:
        claim, services = self._claim, self._services
        left = claim.item_count
        request = items_request(claim.run, 0, skip=claim.first_item)
        while left:
            request.limit = min(left, PAGE_ITEMS)
            page = await services.call(services.datasets.ListItems, request)
            items = {row_id(item): item for item in page.items}
            wanted = set(items)
            if claim.attempt.number > 1:
                query = api.FindMissingRowsRequest(run_id=claim.run.id, row_ids=wanted)
                wanted = set((await services.call(services.work.FindMissingRows, query)).row_ids)
            for id_, item in items.items():
                if id_ in wanted:
                    await self._items.put(item)
            left, request.cursor = left - len(items), page.next_cursor
            if left and not page.next_cursor:
                raise CannotGoOn("the dataset's version has fewer items than when the run began")
        for _ in range(claim.concurrency):
            await self._items.put(None)

    async def _generate(self) -> None:
        run = self._claim.run
        while (item := await self._items.get()) is not None:
            row = Row(
                id=row_id(item),
                input=item.input,
                expected=item.expected_output,
                metadata=item.metadata,
                tags=item.tags if item.tags.values else None,
                dataset_item_id=item.id,
            )
            try:
                answer = await self._model.ask(prompts.chat_for(run.prompt.template, item))
            except CallFailed as failure:
                row.error = jsontext.encode(str(failure))
            else:
                row.output = answer.output
                row.metrics.update(answer.metrics)
                row.scores.update(evaluators.score(run.evaluators, item, answer.output))
            await self._rows.put(row)

    async def _record(self) -> None:
        is_last = False
        while not is_last:
            batch, size = api.RecordResultsRequest(attempt=self._claim.attempt), 0
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(BATCH_SECONDS_MAX):
                    while len(batch.rows) < BATCH_ROWS_MAX and size < BATCH_BYTES_TARGET:
                        row = await self._rows.get()
                        if row is None:
                            is_last = True
                            break
                        batch.rows.append(row)
                        size += row.ByteSize()
            await self._services.call(self._services.work.RecordResults, batch)
