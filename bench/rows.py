"""Writing, reading and summarising rows."""

from collections.abc import Iterable, Iterator
from itertools import islice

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

    for size, count in ((1000, BULK_ROWS), (100, BULK_ROWS), (1, SINGLE_ROWS)):
        for interface, write in (("REST", write_over_rest), ("gRPC", over_grpc)):
            times = []
            for _ in range(3):
                experiment = await bench.create("experiments")
                times.append(await write(bench, experiment, rows[:count], size))
                await _expect_rows(bench, experiment, count)
            rate = count / sorted(times)[1]
            shape = f"batches of {size:,}" if size > 1 else "one per request"
            beside = f"1/{copy_rate / rate:.1f} of COPY's rate"
            report(f"Write rows, 8 clients, {shape}", interface, f"{rate:,.0f} rows/s", beside)


async def reads(bench: Bench) -> None:
    stub = ExperimentServiceStub(bench.channels["experiment"])
    base, new = [await bench.create("experiments") for _ in range(2)]
    for seed, experiment in enumerate((base, new)):
        await write_over_rest(bench, experiment, data.rows(READ_ROWS, seed), 100)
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

    async def summary_by_command() -> float:
        return (await bench.command("compare", base, new))[0]

    workload = "Paired summary of 2,000 rows, after a write"
    report(workload, "REST", duration(await median_of(summary_over_rest, 21)))
    report(workload, "gRPC", duration(await median_of(summary_over_grpc, 21)))
    report(workload, "CLI", duration(await median_of(summary_by_command)))

    route = f"experiments/{new}/rows?limit={READ_ROWS}"
    seconds, page = await median_time(lambda: bench.rest("GET", route), 21)
    expect(len(page["rows"]), READ_ROWS)
    report("Read 2,000 rows with scores", "REST", duration(seconds))
    request = api.ListRowsRequest(experiment_id=new, limit=READ_ROWS)
    seconds, listed = await median_time(lambda: stub.ListRows(request, metadata=bench.metadata), 21)
    expect(len(listed.rows), READ_ROWS)
    report("Read 2,000 rows with scores", "gRPC", duration(seconds))
