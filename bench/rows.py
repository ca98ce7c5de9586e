"""Writing, reading and summarising rows."""

import statistics
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from bench import data
from bench.baseline import copy_seconds
from bench.context import (
    Bench,
    duration,
    expect,
    median_of,
    median_time,
    report,
    side_by_side,
    timed,
)
from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.jsontext import encode

BULK_ROWS = 50_000
SINGLE_ROWS = 4_000
READ_ROWS = 2_000


def batches(rows: Iterable[data.Json], size: int) -> Iterator[list[data.Json]]:
    pending = iter(rows)
    return iter(lambda: list(islice(pending, size)), [])


async def _expect_rows(bench: Bench, experiment: str, count: int) -> None:
    expect((await bench.rest("GET", f"experiments/{experiment}"))["rowCount"], count)


async def write_over_rest(
    bench: Bench, experiment: str, rows: Iterable[data.Json], size: int
) -> float:
    bodies = [msgspec.json.encode({"rows": batch}) for batch in batches(rows, size)]
    route = f"experiments/{experiment}/rows"
    return await side_by_side(lambda body: bench.rest("POST", route, data=body), bodies)


def row_message(row: data.Json) -> api.Row:
    texts = {name: encode(row[name]) for name in ("input", "output", "expected")}
    return api.Row(**{**row, **texts})


async def writes(bench: Bench) -> None:
    stub = ExperimentServiceStub(bench.channels["experiment"])
    rows = list(data.rows(BULK_ROWS))
    copy_rate = BULK_ROWS / await copy_seconds(bench, rows)
    report("Raw COPY of 50,000 rows", "asyncpg", f"{copy_rate:,.0f} rows/s")

    async def over_grpc(
        bench: Bench, experiment: str, rows: Iterable[data.Json], size: int
    ) -> float:
        requests = [
            api.WriteRowsRequest(experiment_id=experiment, rows=map(row_message, batch))
            for batch in batches(rows, size)
        ]
        return await side_by_side(
            lambda each: stub.WriteRows(each, metadata=bench.metadata), requests
        )

    async def in_a_stream(
        bench: Bench, experiment: str, rows: Iterable[data.Json], size: int
    ) -> float:
        requests = [
            api.StreamRowsRequest(experiment_id=experiment, rows=map(row_message, batch))
            for batch in batches(rows, size)
        ]

        async def send() -> None:
            async for _ in stub.StreamRows(iter(requests), metadata=bench.metadata):
                pass

        return (await timed(send()))[0]

    async def by_sdk(bench: Bench, experiment: str, rows: Iterable[Any], _size: int) -> float:
        return (await timed(bench.sdk.write_rows(experiment, rows)))[0]

    for shape, size, count, interface, write in (
        ("8 clients, batches of 1,000", 1000, BULK_ROWS, "REST", write_over_rest),
        ("8 clients, batches of 1,000", 1000, BULK_ROWS, "gRPC", over_grpc),
        ("8 clients, batches of 100", 100, BULK_ROWS, "REST", write_over_rest),
        ("8 clients, batches of 100", 100, BULK_ROWS, "gRPC", over_grpc),
        ("8 clients, one per request", 1, SINGLE_ROWS, "REST", write_over_rest),
        ("8 clients, one per request", 1, SINGLE_ROWS, "gRPC", over_grpc),
        ("one stream, batches of 1,000", 1000, BULK_ROWS, "gRPC", in_a_stream),
        ("one client, one call", 0, BULK_ROWS, "SDK", by_sdk),
    ):
        times = []
        for _ in range(3):
            experiment = await bench.create("experiments")
            times.append(await write(bench, experiment, rows[:count], size))
            await _expect_rows(bench, experiment, count)
        rate = count / statistics.median(times)
        report(
            f"Write rows, {shape}",
            interface,
            f"{rate:,.0f} rows/s",
            f"1/{copy_rate / rate:.1f} of COPY's rate",
        )


async def _two_experiments(bench: Bench) -> list[str]:
    ids = [await bench.create("experiments") for _ in range(2)]
    for seed, experiment in enumerate(ids):
        await write_over_rest(bench, experiment, data.rows(READ_ROWS, seed), 100)
    return ids


async def reads(bench: Bench) -> None:
    stub = ExperimentServiceStub(bench.channels["experiment"])
    base, new = await _two_experiments(bench)
    one_row = list(data.rows(1))

    async def summary_over_rest() -> float:
        await write_over_rest(bench, new, one_row, 1)
        seconds, summary = await timed(
            bench.rest("GET", f"experiments/{new}/summary?compareTo={base}")
        )
        expect([score["pairs"] for score in summary["scores"]], [READ_ROWS] * 2)
        return seconds

    async def summary_over_grpc() -> float:
        await write_over_rest(bench, new, one_row, 1)
        request = api.GetSummaryRequest(experiment_id=new, compare_to=base)
        seconds, reply = await timed(stub.GetSummary(request, metadata=bench.metadata))
        expect([score.pairs for score in reply.summary.scores], [READ_ROWS] * 2)
        return seconds

    async def summary_by_sdk() -> float:
        await write_over_rest(bench, new, one_row, 1)
        seconds, summary = await timed(bench.sdk.summary(new, compare_to=base))
        expect([score["pairs"] for score in summary["scores"]], [READ_ROWS] * 2)
        return seconds

    async def summary_by_command() -> float:
        return (await bench.command("compare", base, new))[0]

    workload = "Paired summary of 2,000 rows, after a write"
    report(workload, "REST", duration(await median_of(summary_over_rest, 21)))
    report(workload, "gRPC", duration(await median_of(summary_over_grpc, 21)))
    report(workload, "SDK", duration(await median_of(summary_by_sdk, 21)))
    report(workload, "CLI", duration(await median_of(summary_by_command)))

    route = f"experiments/{new}/rows?limit={READ_ROWS}"
    seconds, page = await median_time(lambda: bench.rest("GET", route), 21)
    expect(len(page["rows"]), READ_ROWS)
    report("Read 2,000 rows with scores", "REST", duration(seconds))
    request = api.ListRowsRequest(experiment_id=new, limit=READ_ROWS)
    seconds, listed = await median_time(lambda: stub.ListRows(request, metadata=bench.metadata), 21)
    expect(len(listed.rows), READ_ROWS)
    report("Read 2,000 rows with scores", "gRPC", duration(seconds))
    seconds, read = await median_time(lambda: bench.sdk.rows(new), 21)
    expect(len(read), READ_ROWS)
    report("Read 2,000 rows with scores", "SDK", duration(seconds))


async def comparisons(bench: Bench) -> None:
    stub = ExperimentServiceStub(bench.channels["experiment"])
    base, new = await _two_experiments(bench)
    one_row = list(data.rows(1))

    async def over_rest(limit: int) -> int:
        return len(
            (
                await bench.rest(
                    "GET", f"experiment-comparisons?experimentIds={base},{new}&limit={limit}"
                )
            )["rows"]
        )

    async def over_grpc(limit: int) -> int:
        request = api.CompareExperimentsRequest(experiment_ids=[base, new], limit=limit)
        return len((await stub.CompareExperiments(request, metadata=bench.metadata)).rows)

    async def by_sdk(limit: int) -> int:
        return len((await bench.sdk.compare(base, new, limit=limit))["rows"])

    async def after_a_write(compare: Callable[[int], Awaitable[int]], limit: int) -> float:
        await write_over_rest(bench, new, one_row, 1)
        seconds, count = await timed(compare(limit))
        expect(count, limit)
        return seconds

    for limit in (50, READ_ROWS):
        for interface, compare in (("REST", over_rest), ("gRPC", over_grpc), ("SDK", by_sdk)):
            seconds = await median_of(partial(after_a_write, compare, limit), 11)
            report(
                f"Compare two experiments of 2,000 rows, {limit:,} cases",
                interface,
                duration(seconds),
            )
