"""What a benchmark works with: clients, timers and the table of results."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import grpc
import msgspec

from evaltrail.core.rpc.peers import open_channel
from evaltrail.sdk import AsyncClient
from harness.memory import forget_peak, peak_mebibytes
from harness.stack import Stack

T = TypeVar("T")

CLIENTS = 8
REPEATS = 5
WATCHED = ("gateway", "dataset", "experiment", "trace", "nats")


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"expected {wanted!r:.200}, got {actual!r:.200}")


async def timed(work: Awaitable[T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = await work
    return time.perf_counter() - started, result


async def median_of(work: Callable[[], Awaitable[float]], repeats: int = REPEATS) -> float:
    return statistics.median([await work() for _ in range(repeats)])


async def median_time(work: Callable[[], Awaitable[T]], repeats: int = REPEATS) -> tuple[float, T]:
    results = [await timed(work()) for _ in range(repeats)]
    return statistics.median(seconds for seconds, _ in results), results[-1][1]


async def side_by_side(send: Callable[[T], Awaitable[object]], requests: Iterable[T]) -> float:
    """The seconds that CLIENTS clients take to send the requests."""
    pending = iter(requests)

    async def client() -> None:
        for request in pending:
            await send(request)

    return (await timed(asyncio.gather(*(client() for _ in range(CLIENTS)))))[0]


def report(workload: str, interface: str, result: str, beside: str = "") -> None:
    print(f"| {workload} | {interface} | {result} | {beside} |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


class Bench:
    def __init__(self, stack: Stack, http: aiohttp.ClientSession, scratch: Path) -> None:
        self.stack = stack
        self.http = http
        self.scratch = scratch
        self.sdk = AsyncClient(stack.url, stack.admin_key)
        self.metadata = (("x-api-key", stack.admin_key),)
        self.channels: dict[str, grpc.aio.Channel] = {
            name: open_channel(address) for name, address in stack.state.grpc.items()
        }

    async def rest(self, verb: str, path: str, **options: Any) -> Any:
        async with self.http.request(
            verb, f"{self.stack.url}/api/v1/{path}", **options
        ) as response:
            body = await response.read()
            if not response.ok:
                raise RuntimeError(f"{verb} {path}: {response.status} {body!r:.500}")
            return msgspec.json.decode(body)

    async def download(self, path: str) -> int:
        """The file's size."""
        sizes: list[int] = []
        await self.sdk.rest.download(path, {}, lambda data: sizes.append(len(data)))
        return sum(sizes)

    async def close(self) -> None:
        await self.sdk.close()
        for channel in self.channels.values():
            await channel.close()

    async def create(self, plural: str, **fields: object) -> str:
        created = await self.rest("POST", plural, json={"name": uuid.uuid4().hex, **fields})
        return str(created["id"])

    async def command(self, *arguments: object) -> tuple[float, Any]:
        seconds, done = await timed(asyncio.to_thread(self.stack.command, *arguments, "--json"))
        expect((done.returncode, done.stderr), (0, ""))
        return seconds, msgspec.json.decode(done.stdout)

    @contextmanager
    def peak_memory(self) -> Iterator[list[str]]:
        """Afterwards the list names the process with the highest peak, as Linux counts it."""
        pids = {name: self.stack.process(name).pid for name in WATCHED}
        pids = {name: pid for name, pid in pids.items() if Path(f"/proc/{pid}").exists()}
        for pid in pids.values():
            forget_peak(pid)
        result = [""]
        yield result
        peaks = {name: peak_mebibytes(pid) for name, pid in pids.items()}
        if peaks:
            highest = max(peaks, key=peaks.__getitem__)
            result[0] = f"peak {peaks[highest]} MiB ({highest})"
