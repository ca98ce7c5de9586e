"""Taking in spans, and reading them."""

import asyncio
import gzip
import statistics

from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from bench.context import Bench, duration, expect, median_time, report, timed
from harness.spans import SPANS_PER_TRACE, batch_of

BATCH_SPANS = 512
BATCHES = 40
_PROTOBUF = {"content-type": "application/x-protobuf"}
# About as often as a busy Python client has a full batch.
_PAUSE_SECONDS = 0.2


async def _post(bench: Bench, path: str, body: bytes, headers: dict[str, str]) -> int:
    async with bench.http.post(
        f"{bench.stack.url}{path}", data=body, headers=_PROTOBUF | headers
    ) as reply:
        await reply.read()
        return reply.status


async def _acknowledgement_seconds(bench: Bench, way: str) -> list[float]:
    stub, times = TraceServiceStub(bench.channels["trace"]), []  # type: ignore[no-untyped-call]
    for _ in range(BATCHES):
        batch = batch_of(BATCH_SPANS)
        body, headers = batch.SerializeToString(), {}
        if way == "gRPC":
            seconds, _ = await timed(stub.Export(batch, metadata=bench.metadata))
        else:
            if "gzip" in way:
                body, headers = gzip.compress(body), {"content-encoding": "gzip"}
            seconds, status = await timed(_post(bench, "/v1/traces", body, headers))
            expect(status, 200)
        times.append(seconds)
        await asyncio.sleep(_PAUSE_SECONDS)
    return sorted(times)


async def traces(bench: Bench) -> None:
    for way in ("HTTP", "HTTP with gzip", "gRPC"):
        times = await _acknowledgement_seconds(bench, way)
        report(
            f"Acknowledge {BATCH_SPANS} spans, median",
            way,
            duration(statistics.median(times)),
            f"p95 {duration(times[len(times) * 95 // 100])}",
        )
    bodies = [batch_of(BATCH_SPANS).SerializeToString() for _ in range(200)]

    async def send_all() -> None:
        for body in bodies:
            while await _post(bench, "/v1/traces", body, {}) != 200:  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
        await bench.rest("GET", "traces?limit=1")

    with bench.peak_memory() as peak:
        seconds, _ = await timed(send_all())
    report(
        "Spans until readable, sustained",
        "HTTP",
        f"{len(bodies) * BATCH_SPANS / seconds:,.0f} spans/s",
        peak[0],
    )
    count = (len(bodies) + 3 * BATCHES) * BATCH_SPANS // SPANS_PER_TRACE
    seconds, page = await median_time(lambda: bench.rest("GET", "traces"))
    report(f"A page of {count:,} traces", "REST", duration(seconds))
    seconds, trace = await median_time(
        lambda: bench.rest("GET", f"traces/{page['traces'][0]['traceId']}")
    )
    expect(len(trace["spans"]), SPANS_PER_TRACE)
    report("One of them", "REST", duration(seconds))
    seconds, _ = await median_time(lambda: bench.rest("GET", "traces?q=nowhere"), 3)
    report("A search of them that finds nothing", "REST", duration(seconds))
