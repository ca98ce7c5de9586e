"""Each process's peak memory, for the largest requests and for many at once."""

import asyncio
from collections.abc import Awaitable, Iterable

import msgspec

from bench import data
from bench.context import Bench
from bench.datasets import upload
from bench.tables import OTHERS
from bench.timing import expect
from evaltrail.core.limits import MEGABYTE
from evaltrail.sdk import AsyncClient
from harness.memory import forget_peak, peak_mebibytes
from harness.spans import batch_of
from harness.stack import Stack

WATCHED = ("gateway", "dataset", "experiment", "trace", "nats")
_FILE_ITEMS = 250_000
_PATIENCE_SECONDS = 600


class Peak:
    """Of the largest of these processes, from now on."""

    def __init__(self, pids: Iterable[int]) -> None:
        self._pids = list(pids)
        for pid in self._pids:
            forget_peak(pid)

    @classmethod
    def of(cls, stack: Stack) -> "Peak":
        """PostgreSQL's is fixed by its settings, and left out for both products."""
        return cls(pid for name, pid in stack.state.processes.items() if name != "postgres")

    def mebibytes(self) -> int:
        return max(map(peak_mebibytes, self._pids))


async def _measure(bench: Bench, workload: str, *work: Awaitable[object]) -> None:
    """What a process kept from earlier workloads counts, as it would against a pod's limit."""
    pids = {name: bench.stack.process(name).pid for name in WATCHED}
    for pid in pids.values():
        forget_peak(pid)
    await asyncio.gather(*work)
    peaks = ", ".join(f"{name} {peak_mebibytes(pid)}" for name, pid in pids.items())
    OTHERS.add(workload, f"{peaks} MiB")


async def requests(bench: Bench) -> None:
    async def write(rows: msgspec.Raw) -> None:
        await sdk.rest.post(f"experiments/{await bench.create('experiments')}/rows", rows=rows)

    async def send_spans(body: bytes) -> None:
        async with bench.http.post(f"{bench.stack.url}/v1/traces", data=body) as response:
            expect(response.status, 200)
        await sdk.rest.get("traces")  # It waits until they are indexed.

    stack = bench.stack
    async with AsyncClient(stack.url, stack.admin_key, retry_seconds=_PATIENCE_SECONDS) as sdk:
        await _measure(bench, "Idle")
        rows = msgspec.Raw(msgspec.json.encode(list(data.rows(58_000))))
        await _measure(bench, "One request of 64 MB of rows", write(rows))
        await _measure(bench, "Eight of them at once", *(write(rows) for _ in range(8)))
        wide = [{"input": "x" * 7 * MEGABYTE}] * 8
        route = f"datasets/{await bench.create('datasets')}"
        await sdk.rest.post(f"{route}/items", items=wide)
        pages = (sdk.rest.get(f"{route}/items", limit=10_000) for _ in range(32))
        await _measure(bench, "32 pages of 32 MB at once", *pages)
        exports = (sdk.rest.download(f"{route}/export", {}, len) for _ in range(32))
        await _measure(bench, "32 exports of 7 MB items at once", *exports)
        spans = batch_of(56_000).SerializeToString()
        await _measure(bench, "One request of 64 MB of spans", send_spans(spans))


async def files(bench: Bench) -> None:
    async def import_(file: bytes) -> None:
        expect((await upload(bench, await bench.create("datasets"), file))["failed"], 0)

    await _measure(bench, "A CSV of 250 MB", import_(data.csv_of(_FILE_ITEMS)))
    document = msgspec.json.encode(list(data.items(_FILE_ITEMS * 9 // 10)))
    await _measure(bench, "A JSON array of 250 MB", import_(document))
    short = b"id,input\n" + b"".join(b"case-%d,q\n" % number for number in range(1_000_000))
    await _measure(bench, "A CSV of 1,000,000 short rows with ids", import_(short))
