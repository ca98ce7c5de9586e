"""Schedules that come due, on replicas whose clock the test sets."""

import asyncio
import random
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness.stack import eventually
from tests.scheduler.support import firings, save
from tests.support import replica

PERIOD = timedelta(minutes=5)


class Clock:
    def __init__(self, stack, file):
        self._stack, self._file, self._start = stack, file, datetime.now(UTC)
        self.set(0)

    def set(self, periods):
        """Half a period more, so that the times of schedules saved since the start have come."""
        draft = self._file.with_suffix(".new")
        draft.write_text((self._start + (periods + 0.5) * PERIOD).isoformat())
        draft.replace(self._file)

    def scheduler(self):
        command = [sys.executable, Path(__file__).with_name("set_clock.py"), self._file]
        return replica(self._stack, "scheduler", command)


@pytest.fixture
def clock(own_stack, tmp_path):
    return Clock(own_stack, tmp_path / "time")


def started(api, schedule, count):
    def probe():
        found = firings(api, schedule)
        return len(found) >= count and found[-1]["runId"] and found

    return eventually(probe)


def test_two_replicas_that_are_killed_again_and_again_make_one_run_a_firing(
    own_stack, clock, model
):
    api, chance = own_stack.api, random.Random(6)
    schedules = [save(api, model, items=1) for _ in range(20)]
    with ExitStack() as replicas:
        alive = [replicas.enter_context(clock.scheduler())[0] for _ in "12"]
        for period in range(1, 7):
            clock.set(period)
            eventually(lambda n=period: len(firings(api, schedules[0])) == n)
            time.sleep(chance.uniform(0, 0.1))  # The others are being fired now.
            alive.pop(0).kill()
            if period % 3 == 0:
                alive.pop().kill()
                own_stack.kill("experiment")
            while len(alive) < 2:
                alive.append(replicas.enter_context(clock.scheduler())[0])
            found = [started(api, schedule, period) for schedule in schedules]

    for schedule, own in zip(schedules, found, strict=True):
        first = datetime.fromisoformat(schedule["nextRunAt"])
        assert [datetime.fromisoformat(each["dueAt"]) for each in own] == [
            first + n * PERIOD for n in range(6)
        ]
        runs = api.get("runs", datasetId=schedule["run"]["datasetId"])["runs"]
        assert [run["id"] for run in runs[::-1]] == [each["runId"] for each in own]


def test_after_an_outage_there_is_one_catch_up_run_and_a_long_run_delays_nothing(
    own_stack, clock, model
):
    api, model.answer = own_stack.api, lambda _text: asyncio.sleep(3600)
    schedule, off = save(api, model, items=1), save(api, model, enabled=False)
    first = datetime.fromisoformat(schedule["nextRunAt"])
    clock.set(150)
    with clock.scheduler():
        (caught_up,) = started(api, schedule, 1)
        clock.set(151)
        on_time = started(api, schedule, 2)[1]

    missed = list(map(datetime.fromisoformat, caught_up["missedTimes"]))
    assert (caught_up["missedCount"], missed) == (149, [first + n * PERIOD for n in range(49, 149)])
    assert (datetime.fromisoformat(on_time["dueAt"]), on_time["missedCount"]) == (
        first + 150 * PERIOD,
        0,
    )
    assert (len(api.get("runs")["runs"]), firings(api, off)) == (2, [])


def test_runs_do_not_pile_up_while_no_worker_is_alive(own_stack, clock, model):
    api, worker = own_stack.api, own_stack.process("worker")
    schedule = save(api, model, items=1)
    worker.suspend()
    try:
        with clock.scheduler():
            clock.set(1)
            (waiting,) = started(api, schedule, 1)
            eventually(lambda: api.get(f"runs/{waiting['runId']}").get("warning"))
            for period in (2, 3):
                clock.set(period)
                eventually(lambda n=period: firings(api, schedule)[0]["missedCount"] == n - 1)
    finally:
        worker.resume()
    assert api.ended(waiting["runId"])["status"] == "completed"
    assert len(api.get("runs")["runs"]) == 1
