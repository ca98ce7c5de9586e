"""Background work on whatever a query finds due."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from evaltrail.core.errors import Fatal
from evaltrail.core.outages import OUTAGES
from evaltrail.core.poller import Poller
from evaltrail.core.telemetry import log

_FAILURE_PAUSE_SECONDS = 1


class Chore(Poller):
    """Each thing is done in a task of its own, so a slow or broken one holds up no other.

    Doing one twice must be harmless: other replicas find the same things.
    """

    def __init__(
        self,
        subject: str,
        find: Callable[[], Awaitable[Sequence[Any]]],
        do: Callable[..., Awaitable[object]],
        interval_seconds: float,
        at_once: int,
    ) -> None:
        """`find` gives a row of arguments for `do` for each thing."""
        super().__init__(subject, self._begin_all, interval_seconds)
        self._find, self._do = find, do
        self._room = asyncio.Semaphore(at_once)
        self._under_way: set[tuple[Any, ...]] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            await super().run()

    async def _begin_all(self) -> None:
        for thing in map(tuple, await self._find()):
            if thing not in self._under_way:
                await self._room.acquire()
                self._under_way.add(thing)
                self._tasks.create_task(self._attempt(thing))

    async def _attempt(self, thing: tuple[Any, ...]) -> None:
        try:
            try:
                await self._do(*thing)
            finally:
                self._room.release()
        except Fatal:
            raise
        except Exception as error:
            report = log.warning if isinstance(error, OUTAGES) else log.exception
            report("will try again", subject=self._subject, thing=thing, error=repr(error))
            await asyncio.sleep(_FAILURE_PAUSE_SECONDS)
        finally:
            self._under_way.remove(thing)
