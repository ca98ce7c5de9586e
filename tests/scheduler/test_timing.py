from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evaltrail.api.v1.scheduler_pb2 import SetTimes
from evaltrail.scheduler import timing
from tests.support import refused

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


@cache
def minutes_of_a_year(zone, year):
    """Watches the wall clock. For each time of day, when it counts as coming, and on what date."""
    now, found = datetime(year, 1, 1, tzinfo=UTC) - 2 * DAY, defaultdict(list)
    latest = now.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    for _ in range(370 * 24 * 60):
        now += MINUTE
        shown, at = now.astimezone(ZoneInfo(zone)).replace(tzinfo=None), now
        # After the clock goes back, nothing is new. After it jumps, it is as if it had not.
        while latest < shown:
            latest += MINUTE
            found[latest.hour, latest.minute].append((now if latest == shown else at, latest))
            at += MINUTE
    return found


@pytest.mark.parametrize(
    ("zone", "year"),
    [
        ("Europe/Berlin", 2027),
        ("America/Sao_Paulo", 2027),
        ("America/Sao_Paulo", 2018),  # Its clocks still changed, at midnight.
        ("Australia/Lord_Howe", 2027),
        ("Asia/Kathmandu", 2027),
        ("America/Nuuk", 2027),  # A skipped time lands on the next day.
    ],
)
@settings(max_examples=60)
@given(
    times=st.sets(
        st.tuples(
            st.sampled_from([0, 1, 2, 3, 23]) | st.integers(0, 23), st.sampled_from([0, 15, 30, 59])
        ),
        min_size=1,
        max_size=8,
    ),
    weekdays=st.sets(st.integers(0, 6)),
    days=st.just(set()) | st.sets(st.integers(1, 31)),
    start=st.integers(0, 24 * 60),
)
@example(
    times={(h, m) for h in (0, 1, 2, 3, 23) for m in (0, 15, 30)},
    weekdays=set(),
    days=set(),
    start=0,
)
def test_set_times_agree_with_watching_the_clock_for_a_year(
    zone, year, times, weekdays, days, start
):
    after, end = (
        datetime(year, 1, 1, tzinfo=UTC) + start * MINUTE,
        datetime(year + 1, 1, 1, tzinfo=UTC),
    )
    wanted = {
        at
        for time in times
        for at, local in minutes_of_a_year(zone, year)[time]
        if after < at < end
        and local.weekday() in (weekdays or range(7))
        and local.day in (days or range(32))
    }
    at = SetTimes(
        times=[f"{hour}:{minute:02}" for hour, minute in times],
        days_of_week=[WEEKDAYS[n] for n in weekdays],
        days_of_month=days,
        timezone=zone,
    )
    found = timing.times_after(timing.checked(at, None), after)
    assert list(takewhile(lambda time: time < end, found)) == sorted(wanted)


BERLIN = {"at": {"times": ["02:30"], "timezone": "Europe/Berlin"}}


@pytest.mark.parametrize(
    ("when", "after", "times"),
    [
        (BERLIN, "03-26T12:00", ["03-27T01:30", "03-28T01:30", "03-29T00:30"]),
        (BERLIN, "10-29T12:00", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        (BERLIN, "10-31T00:45", ["11-01T01:30"]),
        (
            {"every": {"minutes": 30}},
            "10-31T00:00",
            ["10-31T00:30", "10-31T01:00", "10-31T01:30", "10-31T02:00"],
        ),
        (
            {"at": {"times": ["9:00"], "daysOfWeek": ["Friday"], "daysOfMonth": [13]}},
            "01-01T00:00",
            ["08-13T09:00"],
        ),
        (
            {"at": {"times": ["00:00"], "daysOfMonth": [31], "timezone": "asia/kathmandu"}},
            "02-01T00:00",
            ["03-30T18:15"],
        ),
    ],
)
def test_a_preview_gives_the_next_times(api, when, after, times):
    preview = api.post("./schedules:preview", **when, after=f"2027-{after}:00Z", count=len(times))
    assert preview["times"] == [f"2027-{time}:00Z" for time in times]


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({}, "either"),
        (BERLIN | {"every": {"days": 1}}, "either"),
        ({"every": {"minutes": 4}}, "5 minutes"),
        ({"every": {"days": 2**31 - 1}}, "366 days"),
        ({"every": {"days": 1, "hours": -1}}, "5 minutes"),
        ({"at": {"times": []}}, '"at.times" needs'),
        ({"at": {"times": ["24:00"]}}, '"24:00"'),
        ({"at": {"times": ["09:00"], "daysOfMonth": [32]}}, "never comes"),
        ({"at": {"times": ["09:00"], "daysOfWeek": ["t"]}}, "mon, tue"),
        ({"at": {"times": ["09:00"], "timezone": "../CEST"}}, "Europe/Berlin"),
    ],
)
def test_times_that_could_never_come_are_refused(api, when, message):
    for route in ("./schedules:preview", "schedules"):
        assert message in refused(api.http.post(route, json=when), 400)
