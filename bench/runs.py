"""The ways to run a dataset through a fake model."""

from functools import partial
from typing import Any

import aiohttp
import msgspec

from bench.asking import CONCURRENCY, ask_model
from bench.context import Bench
from bench.data import Json
from bench.rows import averages_in
from bench.timing import COMMAND, GRPC, REST, SDK, Ways, expect, timed
from evaltrail.api.v1.run_pb2 import WatchRunRequest
from evaltrail.api.v1.run_pb2_grpc import RunServiceStub
from evaltrail.sdk import evaluate_async

ITEMS = 1000


def request_for(dataset: str, connection: str, **fields: object) -> Json:
    named = {"datasetId": dataset, "connectionId": connection, "model": "fake"}
    return named | {"evaluators": [{"type": "exact_match"}], "concurrency": CONCURRENCY} | fields


async def until_ended(bench: Bench, rpc: str, request: Json) -> Any:
    run = await bench.call(rpc, **request)
    async with bench.http.get(f"{bench.stack.url}/api/v1/runs/{run['id']}/progress") as events:
        lines = (await events.read()).splitlines()
    return msgspec.json.decode([line for line in lines if line.startswith(b"data:")][-1][5:])


async def _expect_all_matched(bench: Bench, experiment: str, count: int) -> None:
    summary = await bench.call("GetSummary", experimentId=experiment)
    expect(averages_in(summary), {"exact_match": (count, 1)})


async def over_rest(bench: Bench, dataset: str, count: int, model_url: str, **limits: int) -> float:
    request = request_for(dataset, await bench.create("connections", baseUrl=model_url, **limits))
    seconds, run = await timed(until_ended(bench, "StartRun", request))
    await _expect_all_matched(bench, run["id"], count)
    return seconds


async def _over_grpc(bench: Bench, dataset: str, count: int, model_url: str) -> float:
    stub = RunServiceStub(bench.calls.channels["experiment"])
    request = request_for(dataset, await bench.create("connections", baseUrl=model_url))

    async def run() -> str:
        id_: str = (await bench.calls.over_grpc("StartRun", request)()).run.id
        async for _ in stub.WatchRun(WatchRunRequest(run_id=id_), metadata=bench.calls.metadata):
            pass
        return id_

    seconds, id_ = await timed(run())
    await _expect_all_matched(bench, id_, count)
    return seconds


async def _by_sdk(bench: Bench, dataset: str, count: int, model_url: str) -> float:
    async def task(question: str) -> str:
        return await ask_model(http, model_url, question)

    async def exact_match(output: str, expected: str) -> bool:
        return output == expected

    async with aiohttp.ClientSession() as http:
        seconds, result = await timed(
            evaluate_async(
                dataset,
                task,
                [exact_match],
                concurrency=CONCURRENCY,
                quiet=True,
                url=bench.stack.url,
                api_key=bench.stack.admin_key,
            )
        )
    await _expect_all_matched(bench, str(result.experiment_id), count)
    return seconds


async def _by_command(bench: Bench, dataset: str, count: int, model_url: str) -> float:
    connection = await bench.create("connections", baseUrl=model_url)
    seconds, run = await bench.command(
        *("run", "--dataset", dataset, "--connection", connection),
        *("--model", "fake", "--concurrency", CONCURRENCY),
    )
    await _expect_all_matched(bench, run["id"], count)
    return seconds


def running(bench: Bench, dataset: str, count: int, model_url: str) -> Ways:
    ways = {REST: over_rest, GRPC: _over_grpc, SDK: _by_sdk, COMMAND: _by_command}
    return {name: partial(way, bench, dataset, count, model_url) for name, way in ways.items()}
