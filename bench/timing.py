"""Timers, and the check that each timed result is right."""

import asyncio
import gc
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")

PHOENIX, REST, GRPC, SDK, COMMAND, PAGE = "Phoenix", "REST", "gRPC", "SDK", "Command", "Page"
CLIENTS = 8

# Does the work once through one interface, checks the result, and returns the seconds it took.
Way = Callable[[], Awaitable[float]]
Ways = dict[str, Way]
# Seconds, by interface.
Times = dict[str, float]


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"expected {wanted!r:.200}, got {actual!r:.200}")


async def timed(work: Awaitable[T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = await work
    return time.perf_counter() - started, result


async def measure(
    ways: Ways | Callable[[], Awaitable[Ways]], repeats: int = 5, fewer: Mapping[str, int] = {}
) -> Times:
    """Each interface's median. They take turns, so that a drift in speed touches all alike.

    Given a function, each turn calls it for a fresh start. `fewer` is for the slow interfaces.
    """

    async def fresh() -> Ways:
        return await ways() if callable(ways) else ways

    fewer = {COMMAND: 3, PAGE: 3, **fewer}
    times, interfaces = defaultdict[str, list[float]](list), list(await fresh())
    for turn in range(repeats):
        for interface in interfaces:
            if len(times[interface]) * repeats <= turn * fewer.get(interface, repeats):
                # Or the collector would go through all our own data while a reply is timed.
                gc.collect()
                gc.freeze()
                times[interface].append(await (await fresh())[interface]())
    return {interface: statistics.median(each) for interface, each in times.items()}


async def side_by_side(send: Callable[[T], Awaitable[object]], requests: Iterable[T]) -> float:
    """The seconds that CLIENTS clients take to send the requests."""
    pending = iter(requests)

    async def client() -> None:
        for request in pending:
            await send(request)

    return (await timed(asyncio.gather(*(client() for _ in range(CLIENTS)))))[0]


def percentile(times: Iterable[float], percent: int) -> float:
    ordered = sorted(times)
    return ordered[len(ordered) * percent // 100]
