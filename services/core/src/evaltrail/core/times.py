"""Times, between protobuf and Python."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from evaltrail.core.errors import Invalid

EXAMPLE_TIME = "2027-01-04T09:00:00Z"
_UNIX_SECONDS_MAX = 1 << 37


def parse_time(text: str) -> datetime | None:
    """An RFC 3339 time, which must say its offset."""
    try:
        # An unescaped plus sign reaches us from a URL as a space.
        time = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) ", r"\1+", text.upper()))
        return time.astimezone(UTC) if time.tzinfo else None
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=1024)
def timestamp(time: datetime) -> Timestamp:
    """Cached, since the records of a page share few times. Never change the result."""
    result = Timestamp()
    result.FromDatetime(time)
    return result


def timestamp_if(time: datetime | None) -> Timestamp | None:
    return timestamp(time) if time else None


def moment(time: Timestamp) -> datetime:
    try:
        return time.ToDatetime(UTC)
    except ValueError as error:
        raise Invalid(str(error)) from None


def moment_in(message: Any, field: str) -> datetime | None:
    return moment(getattr(message, field)) if message.HasField(field) else None


def spelled_time(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def from_unix(seconds: float) -> datetime | None:
    """For a row's `start` and `end`, which clients fill with anything."""
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < _UNIX_SECONDS_MAX else None
