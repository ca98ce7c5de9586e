"""A step that runs at intervals, and at once for whoever needs it fresh."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from evaltrail.core.errors import Unavailable
from evaltrail.core.outages import OUTAGES
from evaltrail.core.telemetry import log

REFRESH_SECONDS_MAX = 5


class Poller:
    def __init__(
        self, subject: str, step: Callable[[], Awaitable[None]], interval_seconds: float
    ) -> None:
        self._subject = subject
        self._step = step
        self._interval_seconds = interval_seconds
        self._wanted = asyncio.Event()
        self._next_success = asyncio.Event()
        self._confirmed_at = -math.inf

    @property
    def age_seconds(self) -> float:
        """The time since the last successful step began."""
        return time.monotonic() - self._confirmed_at

    def hurry(self) -> None:
        self._wanted.set()

    async def refresh(self, seconds_max: float | None = None) -> None:
        """Wait for a successful step that began after this call."""
        asked_at = time.monotonic()
        self.hurry()
        try:
            async with asyncio.timeout(seconds_max or REFRESH_SECONDS_MAX):
                while self._confirmed_at < asked_at:
                    await self._next_success.wait()
        except TimeoutError:
            raise Unavailable(f"could not bring {self._subject} up to date; try again") from None

    async def first_success(self) -> None:
        if self._confirmed_at < 0:
            await self._next_success.wait()

    async def run(self) -> None:
        last_failure = ""
        while True:
            self._wanted.clear()
            started_at = time.monotonic()
            try:
                await self._step()
            except OUTAGES as error:
                if repr(error) != last_failure:
                    log.warning("waiting out an outage", subject=self._subject, error=repr(error))
                last_failure = repr(error)
                await asyncio.sleep(self._interval_seconds)
                continue
            last_failure, self._confirmed_at = "", started_at
            self._next_success.set()
            self._next_success = asyncio.Event()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._interval_seconds):
                    await self._wanted.wait()
