"""The ways to write rows."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from bench import data
from bench.calls import Send, message_of
from bench.context import Bench
from bench.data import Json
from bench.timing import GRPC, REST, Ways, expect, side_by_side, timed
from evaltrail.api.v1.experiment_pb2 import StreamRowsRequest
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub

BATCH_ROWS = 1000


def batches(rows: Iterable[Json], size: int) -> Iterator[list[Json]]:
    pending = iter(rows)
    return iter(lambda: list(islice(pending, size)), [])


def averages_in(summary: Json, counted: str = "count") -> data.Averages:
    return {s["name"]: (s[counted], round(s["average"], data.DIGITS)) for s in summary["scores"]}


async def write(
    prepare: Callable[[str, Json], Send], rows: Iterable[Json], size: int, experiment: str
) -> float:
    sends = [
        prepare("WriteRows", {"experimentId": experiment, "rows": batch})
        for batch in batches(rows, size)
    ]
    return await side_by_side(lambda send: send(), sends)


async def filled_experiment(bench: Bench, rows: Iterable[Json], **fields: object) -> str:
    experiment = await bench.create("experiments", **fields)
    for batch in batches(rows, BATCH_ROWS):
        await bench.call("WriteRows", experimentId=experiment, rows=batch)
    return experiment


async def _checked(
    bench: Bench, rows: Sequence[Json], fill: Callable[[str], Awaitable[float]]
) -> float:
    experiment = await bench.create("experiments")
    seconds = await fill(experiment)
    summary = await bench.call("GetSummary", experimentId=experiment, noBase="true")
    expect(averages_in(summary), data.averages(rows))
    return seconds


def writing(bench: Bench, rows: Sequence[Json], size: int) -> Ways:
    """Several clients, each with a batch at a time."""
    return {
        name: partial(_checked, bench, rows, partial(write, prepare, rows, size))
        for name, prepare in ((REST, bench.calls.over_rest), (GRPC, bench.calls.over_grpc))
    }


def writing_alone(bench: Bench, rows: Sequence[Any]) -> Ways:
    """One client, with the rows in order."""
    stub = ExperimentServiceStub(bench.calls.channels["experiment"])

    async def in_a_stream(experiment: str) -> float:
        requests = [
            StreamRowsRequest(
                experiment_id=experiment, rows=message_of("WriteRows", {"rows": batch}).rows
            )
            for batch in batches(rows, BATCH_ROWS)
        ]

        async def send() -> None:
            async for _ in stub.StreamRows(iter(requests), metadata=bench.calls.metadata):
                pass

        return (await timed(send()))[0]

    async def by_sdk(experiment: str) -> float:
        return (await timed(bench.sdk.write_rows(experiment, rows)))[0]

    return {
        "one gRPC stream": partial(_checked, bench, rows, in_a_stream),
        "one call of the SDK": partial(_checked, bench, rows, by_sdk),
    }
