"""Takes slices from the queue, and holds on to each while it is worked on."""

import asyncio
import contextlib

import structlog
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.core.outages import OUTAGES
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.telemetry import log
from evaltrail.experiment.runs.domain import SLICE_ENDED, STALE_ATTEMPT
from evaltrail.experiment.runs.queue import STREAM, SUBJECTS, WorkQueue
from evaltrail.experiment.worker.attempt import SliceAttempt
from evaltrail.experiment.worker.tools import Tools

SLICES_AT_ONCE = 256
# A slice whose worker has been silent for this long goes to another.
SILENCE_SECONDS_MAX = 5
_HEARTBEAT_SECONDS = 1
_FETCH_SECONDS = 2


class Consumer:
    def __init__(self, queue: WorkQueue, tools: Tools) -> None:
        self._queue = queue
        self._tools = tools
        self._room = asyncio.Semaphore(SLICES_AT_ONCE)

    async def run(self) -> None:
        await self._queue.answer_roll_calls()
        async with asyncio.TaskGroup() as slices:
            while True:
                try:
                    await self._consume(slices)
                except OUTAGES as error:
                    log.warning("waiting for the work queue", error=repr(error))
                    await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _consume(self, slices: asyncio.TaskGroup) -> None:
        await self._queue.create()
        config = ConsumerConfig(ack_wait=SILENCE_SECONDS_MAX, max_ack_pending=-1)
        subscription = await self._queue.jetstream.pull_subscribe(
            SUBJECTS, "workers", STREAM, config
        )
        try:
            while True:
                async with self._room:
                    try:
                        (message,) = await subscription.fetch(1, _FETCH_SECONDS)
                    except TimeoutError:
                        await subscription.consumer_info()  # Fails if the queue has been lost.
                        continue
                await self._room.acquire()
                slices.create_task(self._hold(message))
        finally:
            with contextlib.suppress(*OUTAGES):
                await subscription.unsubscribe()

    async def _hold(self, message: Msg) -> None:
        work = asyncio.create_task(self._work(api.Slice.FromString(message.data)))
        try:
            while not (await asyncio.wait([work], timeout=_HEARTBEAT_SECONDS))[0]:
                with contextlib.suppress(*OUTAGES):
                    await message.in_progress()
            if work.result():
                with contextlib.suppress(*OUTAGES):
                    await message.ack()
        finally:
            self._room.release()
            if work.cancel():  # The worker is stopping, and another need not wait out the silence.
                with contextlib.suppress(*OUTAGES):
                    await message.nak()

    async def _work(self, slice_: api.Slice) -> bool:
        """Returns whether the message is done with. A stale attempt's is now another's."""
        structlog.contextvars.bind_contextvars(run=slice_.run_id, slice=slice_.index)
        services = self._tools.services
        try:
            claim = await services.call(
                services.work.ClaimSlice, api.ClaimSliceRequest(slice=slice_)
            )
            await services.call(services.work.FinishSlice, await self._attempt(claim))
        except Refused as refusal:
            log.info("left a slice", reason=refusal.reason, error=str(refusal))
            return refusal.reason != STALE_ATTEMPT
        return True

    async def _attempt(self, claim: api.ClaimSliceResponse) -> api.FinishSliceRequest:
        """A failure fails the run. Trying it again for ever would spend money."""
        try:
            return await SliceAttempt(claim, self._tools).run()
        except Exception as failure:
            cause: BaseException = failure
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            if not isinstance(cause, Refused):
                log.exception("a slice failed")
                error = "the worker met an internal error, which is in its log"
                return api.FinishSliceRequest(attempt=claim.attempt, error=error)
            if cause.reason in (SLICE_ENDED, STALE_ATTEMPT):
                raise cause from None
            return api.FinishSliceRequest(attempt=claim.attempt, error=str(cause))
