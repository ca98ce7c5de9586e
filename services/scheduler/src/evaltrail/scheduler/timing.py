"""When a schedule fires. No I/O but the table of time zones."""

import re
import zoneinfo
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from functools import cache
from itertools import count
from typing import NamedTuple

from evaltrail.api.v1.scheduler_pb2 import Period, Schedule, SetTimes
from evaltrail.core.errors import Invalid

PERIOD_MIN = timedelta(minutes=5)
PERIOD_MAX = timedelta(days=366)
TIMES_MAX = timedelta(days=1) // PERIOD_MIN
MISSED_TIMES_MAX = 100
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SHORT_DAYS = [day[:3] for day in _DAYS]


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def _time_of_day(text: str) -> str:
    if found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text.strip()):
        return f"{found[1]:0>2}:{found[2]}"
    raise Invalid(f'"at.times" has "{text[:50]}"; write a time from 00:00 to 23:59')


def _weekday(text: str) -> int:
    name = text.strip().lower()
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise Invalid(f'"at.daysOfWeek" has "{text[:50]}"; write one of {", ".join(_SHORT_DAYS)}')


def _checked_times(at: SetTimes) -> SetTimes:
    if not 0 < len(at.times) <= TIMES_MAX:
        raise Invalid(f'"at.times" needs from 1 to {TIMES_MAX} times, like "09:00"')
    for day in at.days_of_month:
        if not 1 <= day <= 31:
            raise Invalid(f'"at.daysOfMonth" has {day}, which never comes; write 1 to 31')
    zone = _zones().get(at.timezone.strip().lower() or "utc")
    if zone is None:
        raise Invalid(f'"at.timezone" is "{at.timezone[:50]}"; write a name like Europe/Berlin')
    return SetTimes(
        times=sorted(set(map(_time_of_day, at.times))),
        days_of_week=[_SHORT_DAYS[n] for n in sorted(set(map(_weekday, at.days_of_week)))],
        days_of_month=sorted(set(at.days_of_month)),
        timezone=zone,
    )


def _length(every: Period) -> timedelta:
    minutes = every.minutes + 60 * (every.hours + 24 * every.days)
    # More would overflow, and is refused anyway.
    return timedelta(minutes=max(0, min(minutes, 1 << 32)))


def checked(at: SetTimes | None, every: Period | None) -> Schedule:
    """A schedule with only these times, in their usual spelling."""
    if at is not None and every is None:
        return Schedule(at=_checked_times(at))
    if at is not None or every is None:
        raise Invalid('give either "at", for set times, or "every", for a period')
    has_negative = min(every.minutes, every.hours, every.days) < 0
    if has_negative or not PERIOD_MIN <= _length(every) <= PERIOD_MAX:
        raise Invalid(f'"every" must be from 5 minutes to {PERIOD_MAX.days} days')
    return Schedule(every=every)


def _set_times(at: SetTimes, after: datetime) -> Iterator[datetime]:
    zone, times = zoneinfo.ZoneInfo(at.timezone), list(map(time.fromisoformat, at.times))
    # A skipped time can land after some of the next day's, so each day waits for the next.
    held: list[datetime] = []
    for offset in count(-2):
        day = after.date() + timedelta(days=offset)
        if _SHORT_DAYS[day.weekday()] not in (at.days_of_week or _SHORT_DAYS):
            continue
        if at.days_of_month and day.day not in at.days_of_month:
            continue
        # Python reads a skipped or repeated time by the offset from before the clocks changed.
        today = {datetime.combine(day, each, zone).astimezone(UTC) for each in times}
        first = min(today)
        yield from (each for each in held if after < each < first)
        held = sorted(today.union(each for each in held if each >= first))


def times_after(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    """Without end. A period counts from `after`, which is in UTC."""
    if schedule.HasField("at"):
        return _set_times(schedule.at, after)
    period = _length(schedule.every)
    return (after + period * number for number in count(1))


class Due(NamedTuple):
    total: int
    # The last of those that have come.
    times: list[datetime]
    next_at: datetime


def due(schedule: Schedule, first: datetime, now: datetime) -> Due:
    """The times from `first` up to now."""
    times, total = deque([first], maxlen=MISSED_TIMES_MAX + 1), 1
    later = times_after(schedule, first)
    while (next_at := next(later)) <= now:
        times.append(next_at)
        total += 1
    return Due(total, list(times), next_at)
