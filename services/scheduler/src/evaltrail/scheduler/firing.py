"""Firing: from a time that has come to exactly one run."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime

from asyncpg import Record

from evaltrail.api.v1 import run_pb2 as runs
from evaltrail.api.v1.run_pb2_grpc import RunServiceStub
from evaltrail.core.errors import Unavailable
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.sql import Db
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler import timing
from evaltrail.scheduler.concluding import BASES_MAX, DELETED, Concluder
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import Decision, Schedules, actor_of, details_of

_GLANCE_SECONDS = 2

Clock = Callable[[], datetime]


def _missed(count: int, times: list[datetime]) -> events.Missed:
    return events.Missed(count=count, times=map(timestamp, times[-timing.MISSED_TIMES_MAX :]))


async def next_firing(db: Db, row: Record, fired: events.ScheduleFired) -> Decision:
    fired.number = row["firing_count"] + 1
    earlier = await db.fetch(SQL["list_sound_firings"], row["id"], fired.number, BASES_MAX)
    run = details_of(row).settings.run
    bases = [
        run.base_experiment_id,
        *(each["run_id"] for each in earlier),
        row["baseline_experiment_id"],
    ]
    run.ClearField("base_experiment_id")
    if not earlier or earlier[0]["number"] != fired.number - 1:
        run.ClearField("stop_early")  # Only a whole run can be the next ones' base.
    request = runs.StartScheduledRunRequest(
        run=run, schedule=actor_of(row), bases=filter(None, bases)
    )
    return Decision(fired, request)


class Firings:
    def __init__(
        self, schedules: Schedules, peers: Peers, concluder: Concluder, clock: Clock
    ) -> None:
        self._schedules = schedules
        self._runs = RunServiceStub(peers["experiment"])
        self._concluder = concluder
        self._clock = clock

    async def fire_if_due(self, schedule_id: str) -> None:
        waiting = await self._waiting_firing(schedule_id)

        async def decide(turn: Turn, row: Record) -> Decision | None:
            now = self._clock()
            if row["next_run_at"] is None or row["next_run_at"] > now:
                return None  # Another replica got here first.
            due = timing.due(details_of(row).settings, row["next_run_at"], now)
            next_at = timestamp(due.next_at)
            if waiting:
                missed = _missed(due.total, due.times)
                return Decision(
                    events.TimesMissed(number=waiting, next_run_at=next_at, missed=missed)
                )
            fired = events.ScheduleFired(
                due_at=timestamp(due.times[-1]),
                next_run_at=next_at,
                missed=_missed(due.total - 1, due.times[:-1]),
            )
            return await next_firing(turn.db, row, fired)

        await self._schedules.decide(schedule_id, decide)

    async def _waiting_firing(self, schedule_id: str) -> int | None:
        """One that an outage is holding up. It will be the catch-up run, so no more are queued."""
        last = await self._schedules.row("find_last_timed_firing", schedule_id)
        if last is None or last["ended_at"]:
            return None
        is_waiting = not last["run_id"]
        with contextlib.suppress(Unavailable, Refused, TimeoutError):
            async with asyncio.timeout(_GLANCE_SECONDS):
                is_waiting = is_waiting or bool((await self._run(last["run_id"])).warning)
        return last["number"] if is_waiting else None

    async def _run(self, run_id: str) -> runs.Run:
        request = runs.GetRunRequest(run_id=run_id)
        return (await ask(self._schedules.own_call, self._runs.GetRun, request)).run

    async def advance(self, schedule_id: str, number: int) -> runs.Run | None:
        """Start the firing's run, or conclude it if that has ended. Returns the run, if any."""
        firing = await self._schedules.row("find_firing", schedule_id, number)
        if firing is None or (firing["ended_at"] and not firing["run_id"]):
            return None
        if not firing["run_id"]:
            return await self._start(schedule_id, number, firing["request"])
        try:
            run = await self._run(firing["run_id"])
        except Refused as refusal:
            if refusal.reason != DELETED:
                raise
            await self._concluder.after_run(schedule_id, number, runs.Run(id=firing["run_id"]))
            return None
        if run.HasField("ended_at") and not firing["ended_at"]:
            await self._concluder.after_run(schedule_id, number, run)
        return run

    async def _start(self, schedule_id: str, number: int, stored: bytes) -> runs.Run | None:
        request = runs.StartScheduledRunRequest.FromString(stored)
        # However many replicas ask, and however often, this key makes one run.
        key = f"{schedule_id} {number}"
        try:
            run = (
                await ask(self._schedules.own_call, self._runs.StartScheduledRun, request, key)
            ).run
        except Refused as refusal:
            is_gone = refusal.reason == "DATASET_NOT_FOUND"
            await self._concluder.after_refusal(
                schedule_id, number, str(refusal), alerts=not is_gone
            )
            if is_gone:
                await self.end(schedule_id)
            return None

        async def decide(turn: Turn, _row: Record) -> Decision | None:
            (firing,) = await turn.db.fetch(SQL["find_firing"], schedule_id, number)
            started = events.FiringStarted(number=number, run_id=run.id)
            return None if firing["run_id"] else Decision(started)

        await self._schedules.decide(schedule_id, decide)
        return run

    async def end(self, schedule_id: str, request_id: str = "") -> None:
        async def decide(_turn: Turn, row: Record) -> Decision | None:
            return Decision(events.ScheduleEnded()) if row["next_run_at"] else None

        await self._schedules.decide(schedule_id, decide, request_id)
