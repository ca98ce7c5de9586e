"""How much a process takes on at once. Past that it refuses, and callers come back later."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import prometheus_client

from evaltrail.core.errors import Unavailable
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, REQUEST_BYTES_MAX

REQUESTS_MAX = 2048
STREAMS_MAX = 512
TRANSFERS_MAX = 64
MEMORY_BYTES_MAX = 3 * REQUEST_BYTES_MAX
DISK_BYTES_MAX = 4 * FILE_BYTES_MAX
SMALL_BYTES_MAX = MEGABYTE // 4
_RESERVED_BYTES = 32 * MEGABYTE
# About what a record takes once it is decoded, however little it took to send.
RECORD_WEIGHT_BYTES = 256

OVERLOADS = prometheus_client.Counter(
    "evaltrail_overloads", "Requests refused for lack of room", ["bound"]
)
LOAD = prometheus_client.Gauge("evaltrail_load", "The share of a bound that is in use", ["bound"])


def overloaded(bound: str, what: str) -> Unavailable:
    OVERLOADS.labels(bound).inc()
    return Unavailable(f"the server is busy with {what}; try again", reason="OVERLOADED")


@dataclass(eq=False)
class Bound:
    name: str
    what: str
    most: int
    # Beyond `most`, for small requests only, so that large ones never shut them out.
    reserve: int = 0
    used: int = 0

    def __post_init__(self) -> None:
        LOAD.labels(self.name).set_function(lambda: self.used / self.most)
        OVERLOADS.labels(self.name)

    def fits(self, more: int, held: int = 0) -> bool:
        """A request that is alone always fits, or it would be refused for ever."""
        reserve = self.reserve if held + more <= SMALL_BYTES_MAX else 0
        return self.used + more <= self.most + reserve or self.used == held

    def require(self, more: int, held: int = 0) -> None:
        if not self.fits(more, held):
            raise self.refusal()

    def refusal(self) -> Unavailable:
        return overloaded(self.name, self.what)


class Capacity:
    """The bounds of one listener. Each kind of request has its own, and cannot starve another."""

    def __init__(self, listener: str) -> None:
        self.reads = Bound(f"{listener}_reads", "other reads", REQUESTS_MAX)
        self.writes = Bound(f"{listener}_writes", "other writes", REQUESTS_MAX)
        self.streams = Bound(f"{listener}_streams", "other streams", STREAMS_MAX)
        self.transfers = Bound(f"{listener}_transfers", "other imports and exports", TRANSFERS_MAX)
        self.disk = Bound(f"{listener}_disk", "other files", DISK_BYTES_MAX, _RESERVED_BYTES)
        self.memory = Bound(
            f"{listener}_memory", "other large requests", MEMORY_BYTES_MAX, _RESERVED_BYTES
        )


class Share:
    """What one request holds of the bounds. Leaving its `with` block gives it all back."""

    def __init__(self, *, is_exempt: bool = False) -> None:
        self.is_exempt = is_exempt
        self.held = defaultdict[Bound, int](int)

    def take(self, bound: Bound, amount: int = 1) -> None:
        if not self.is_exempt:
            bound.require(amount, self.held[bound])
        self.add(bound, amount)

    def add(self, bound: Bound, amount: int) -> None:
        """For what cannot be refused any more. A negative amount is given back."""
        bound.used += amount
        self.held[bound] += amount

    def release(self) -> None:
        for bound, amount in self.held.items():
            bound.used -= amount
        self.held.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()
