"""One worker's calls on each connection, and the permits that they wait for."""

import asyncio
import contextlib
import time
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.core.ids import new_id
from evaltrail.core.rpc.statuses import Refused
from evaltrail.experiment.permits.ledger import HORIZON_SECONDS, PASS_ON_SECONDS_MAX
from evaltrail.experiment.worker.services import Services

_REPORT_SECONDS = 1
_QUOTA_CALLS = 4
_QUOTA_SECONDS = 65


class Line:
    def __init__(self, services: Services, opened: api.OpenConnection) -> None:
        self.opened = opened
        self.successes = 0
        self._services = services
        # Its own name, since a worker can begin a new line while an old one is still reporting.
        self._name = new_id("line")
        self._in_flight = Counter[str]()
        # Permits of calls that have ended, kept until the next report. They count as in flight.
        self._spare = Counter[str]()
        self._pass_on_until = 0.0
        self._waiting = defaultdict[str, deque[asyncio.Future[float]]](deque)
        self._changed = asyncio.Event()
        self._exchanging: asyncio.Task[None] | None = None
        self._next_report: asyncio.TimerHandle | None = None
        # When each call was first throttled, since the last success.
        self._throttled: dict[object, float] = {}
        self._paused_until = 0.0

    @property
    def _has_limits(self) -> bool:
        connection = self.opened.connection
        return bool(connection.max_concurrency or connection.requests_per_minute)

    def note_success(self) -> None:
        self.successes += 1
        self._throttled.clear()

    def note_throttling(self, call: object, wait_seconds: float) -> None:
        """One call may be refused for its size. When several are, it is about the connection."""
        now = time.monotonic()
        if len(self._throttled) < _QUOTA_CALLS:
            self._throttled.setdefault(call, now)
        if len(self._throttled) > 1:
            self._paused_until = max(self._paused_until, now + wait_seconds)

    @property
    def is_out_of_quota(self) -> bool:
        """Whether every call is throttled, and a quota for one minute could still explain it."""
        began = min(self._throttled.values(), default=0)
        return len(self._throttled) == _QUOTA_CALLS and time.monotonic() - began < _QUOTA_SECONDS

    @contextlib.asynccontextmanager
    async def turn(self, run_id: str) -> AsyncIterator[None]:
        await self._sit_out_pause()
        permit = asyncio.Future[float]()
        try:
            if self._spare[run_id] and self._may_pass_on(run_id):
                self._spare[run_id] -= 1
                permit.set_result(0)
            elif self._has_limits:
                self._waiting[run_id].append(permit)
                self._report()
                await asyncio.sleep(await permit)
            else:
                self._grant(run_id, permit, 0)
            yield
        finally:
            if not permit.cancelled():
                self._release(run_id)

    def _may_pass_on(self, run_id: str) -> bool:
        others_wait = any(each for id_, each in self._waiting.items() if id_ != run_id)
        return self._paused_until < time.monotonic() < self._pass_on_until and not others_wait

    def _release(self, run_id: str) -> None:
        """Passing a permit on saves the next call a round trip to the ledger."""
        if not self._may_pass_on(run_id):
            self._in_flight[run_id] -= 1
            self._changed.set()
            return
        if waiting := self._next_waiting(run_id):
            waiting.set_result(0)
        else:
            self._spare[run_id] += 1
        if self._next_report is None:
            loop = asyncio.get_running_loop()
            self._next_report = loop.call_later(HORIZON_SECONDS / 2, self._report_spares)

    def _report_spares(self) -> None:
        self._next_report = None
        self._report()

    def _next_waiting(self, run_id: str) -> asyncio.Future[float] | None:
        waiting = self._waiting[run_id]
        while waiting:
            if not (first := waiting.popleft()).done():
                return first
        return None

    async def _sit_out_pause(self) -> None:
        while (left := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    def _grant(self, run_id: str, permit: asyncio.Future[float], delay_seconds: float) -> None:
        self._in_flight[run_id] += 1
        permit.set_result(delay_seconds)

    def _report(self) -> None:
        self._changed.set()
        if self._exchanging is None or self._exchanging.done():
            self._exchanging = asyncio.create_task(self._keep_exchanging())

    async def _keep_exchanging(self) -> None:
        while await self._exchange() or self._changed.is_set():
            with contextlib.suppress(TimeoutError):
                is_waiting = any(self._waiting.values())
                async with asyncio.timeout(HORIZON_SECONDS / 2 if is_waiting else _REPORT_SECONDS):
                    await self._changed.wait()

    async def _exchange(self) -> bool:
        """Returns whether there were calls to report."""
        self._changed.clear()
        self._in_flight.subtract(self._spare)
        self._spare.clear()
        asked_at = time.monotonic()
        request = api.ExchangePermitsRequest(
            connection_id=self.opened.connection.id,
            worker=self._name,
            pause_seconds=max(0, self._paused_until - time.monotonic()),
        )
        for run_id in {*self._waiting, *self._in_flight}:
            waiting = deque(each for each in self._waiting.pop(run_id, ()) if not each.done())
            if in_flight := self._in_flight.pop(run_id, 0):
                self._in_flight[run_id] = request.demands[run_id].in_flight = in_flight
            if waiting:
                self._waiting[run_id], request.demands[run_id].waiting = waiting, len(waiting)
        try:
            response = await self._services.call(self._services.work.ExchangePermits, request)
        except Refused:  # Its connection is gone, which each attempt learns by itself.
            await asyncio.sleep(_REPORT_SECONDS)
            return bool(request.demands)
        self._pass_on_until = asked_at + PASS_ON_SECONDS_MAX if response.may_pass_on else 0
        for granted in response.permits:
            if permit := self._next_waiting(granted.run_id):
                self._grant(granted.run_id, permit, granted.delay_seconds)
        return bool(request.demands)


class Lines:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lines = weakref.WeakValueDictionary[str, Line]()

    def follow(self, opened: api.OpenConnection) -> Line:
        """The connection's line, which from now on has these settings."""
        line = self._lines.setdefault(opened.connection.id, Line(self._services, opened))
        if line.opened != opened:
            line.opened = opened
        return line
