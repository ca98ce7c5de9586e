"""Keeps long calculations from holding up other requests."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

# Below this a calculation takes a few milliseconds, and a thread would only add to that.
_THREAD_ROWS_MIN = 20_000

P = ParamSpec("P")
T = TypeVar("T")


async def computed(rows: int, calculate: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    if rows < _THREAD_ROWS_MIN:
        return calculate(*args, **kwargs)
    return await asyncio.to_thread(calculate, *args, **kwargs)
