"""Waiting for a message whose size is known only once all of it is in memory."""

import asyncio
import ctypes
from typing import Any

import psutil

from evaltrail.core.capacity import OVERLOADS, Bound, Share, overloaded
from evaltrail.core.errors import Unavailable
from evaltrail.core.limits import REQUEST_BYTES_MAX

ARRIVING_MAX = 4
# One that takes longer gives up its turn, and counts as the largest that it could be.
ARRIVAL_SECONDS = 2
_LOOK_SECONDS = 0.025
_BOUND = "grpc_arriving"
# glibc keeps what gRPC has freed, and the process would look full long after a flood.
_give_back_freed = getattr(ctypes.CDLL(None), "malloc_trim", lambda _padding: 0)


class CutOff(Unavailable):
    """Its read is still under way in gRPC, so the call can read no more."""


class Arrivals:
    """Writes arrive a few at a time. A stream may be silent for hours, and so cannot hold a turn.

    What gRPC has taken in for the others shows only in the size of the process, which is watched.
    """

    def __init__(self, memory: Bound, process_bytes_max: int) -> None:
        self._memory = memory
        # A message is copied once it is whole.
        self._ceiling = process_bytes_max // 2
        self._turns = asyncio.Semaphore(ARRIVING_MAX)
        self._process = psutil.Process()
        # Oldest first, each with whether it was there at the last look.
        self._waiting: dict[asyncio.Timeout, bool] = {}
        self._is_watching = False
        OVERLOADS.labels(_BOUND)

    async def read(self, context: Any) -> Any:
        if not self._is_watching:
            self._look_soon()
        try:
            async with asyncio.timeout(None) as deadline:
                self._waiting[deadline] = False
                return await context.read()
        except TimeoutError:
            refusal = overloaded(_BOUND, "other large requests")
            raise CutOff(str(refusal), reason=refusal.reason) from None
        finally:
            self._waiting.pop(deadline, None)

    async def read_in_turn(self, context: Any, share: Share) -> Any:
        await self._turns.acquire()
        is_slow, deadline = False, asyncio.timeout(None)

        def step_aside() -> None:
            nonlocal is_slow
            is_slow = True
            self._turns.release()
            if not self._memory.fits(REQUEST_BYTES_MAX):
                deadline.reschedule(0)
            share.add(self._memory, REQUEST_BYTES_MAX)

        timer = asyncio.get_running_loop().call_later(ARRIVAL_SECONDS, step_aside)
        try:
            async with deadline:
                return await context.read()
        except TimeoutError:
            raise self._memory.refusal() from None
        finally:
            timer.cancel()
            if is_slow:
                share.add(self._memory, -REQUEST_BYTES_MAX)
            else:
                self._turns.release()

    def _look_soon(self) -> None:
        self._is_watching = True
        asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)

    def _look(self) -> None:
        """The newer half goes at each look, so that some get through a flood."""
        slow = [deadline for deadline, was_there in self._waiting.items() if was_there]
        if slow and self._is_full():
            for deadline in slow[len(slow) // 2 :]:
                deadline.reschedule(0)
                del self._waiting[deadline]
        self._waiting = dict.fromkeys(self._waiting, True)
        self._is_watching = False
        if self._waiting:
            self._look_soon()

    def _is_full(self) -> bool:
        if self._process.memory_info().rss > self._ceiling:
            _give_back_freed(0)
        return self._process.memory_info().rss > self._ceiling
