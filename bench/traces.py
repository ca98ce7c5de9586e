"""Taking in spans."""

import asyncio
import gzip
import statistics

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from bench import tables
from bench.context import Bench
from bench.memory import Peak
from bench.timing import REST, expect, measure, percentile, timed
from harness.spans import SPANS_PER_TRACE, batch_of

BATCH_SPANS = 512
ACKNOWLEDGE_SECONDS_MAX = 0.02
_PROTOBUF = {"content-type": "application/x-protobuf"}
# About as often as a busy Python client has a full batch.
_PAUSE_SECONDS = 0.2


async def post(bench: Bench, body: bytes, headers: dict[str, str] | None = None) -> int:
    url = f"{bench.stack.url}/v1/traces"
    async with bench.http.post(url, data=body, headers=_PROTOBUF | (headers or {})) as reply:
        await reply.read()
        return reply.status


def last_trace_id(batch: ExportTraceServiceRequest) -> str:
    return batch.resource_spans[0].scope_spans[0].spans[-1].trace_id.hex()


async def _expect_stored(bench: Bench, batch: ExportTraceServiceRequest) -> None:
    trace = await bench.call("GetTrace", traceId=last_trace_id(batch))
    expect(len(trace["spans"]), SPANS_PER_TRACE)


async def _acknowledgement(bench: Bench, way: str, batch: ExportTraceServiceRequest) -> float:
    if way == "gRPC":
        stub = TraceServiceStub(bench.calls.channels["trace"])  # type: ignore[no-untyped-call]
        return (await timed(stub.Export(batch, metadata=bench.calls.metadata)))[0]
    body, headers = batch.SerializeToString(), {}
    if "gzip" in way:
        body, headers = gzip.compress(body), {"content-encoding": "gzip"}
    seconds, status = await timed(post(bench, body, headers))
    expect(status, 200)
    return seconds


async def acknowledgements(bench: Bench) -> None:
    for way in ("HTTP", "HTTP with gzip", "gRPC"):
        times, batches = [], [batch_of(BATCH_SPANS) for _ in range(bench.size(40))]
        for batch in batches:
            times.append(await _acknowledgement(bench, way, batch))
            await asyncio.sleep(_PAUSE_SECONDS)
        for batch in batches:
            await _expect_stored(bench, batch)
        tables.within(
            f"Acknowledge {BATCH_SPANS} spans durably, {way}, p95",
            percentile(times, 95),
            ACKNOWLEDGE_SECONDS_MAX,
            f" (median {tables.duration(statistics.median(times))})",
        )


async def sustained(bench: Bench) -> None:
    batches = [batch_of(BATCH_SPANS) for _ in range(bench.size(100))]
    bodies, spans = [each.SerializeToString() for each in batches], len(batches) * BATCH_SPANS

    async def send_all() -> None:
        for body in bodies:
            while (status := await post(bench, body)) == 503:  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
            expect(status, 200)
        await _expect_stored(bench, batches[-1])

    peak = Peak.of(bench.stack)
    seconds, _ = await timed(send_all())
    rate = tables.rate_of(spans, "spans")(seconds)
    tables.OTHERS.add("Spans until readable, sustained", f"{rate} (peak {peak.mebibytes()} MiB)")
    search = bench.ways("ListTraces", {"q": "nowhere"}, lambda page: page["traces"], [])
    tables.OTHERS.add(
        f"A search of {spans // SPANS_PER_TRACE:,} traces that finds nothing",
        tables.duration((await measure(search, 3))[REST]),
    )
