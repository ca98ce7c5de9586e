"""Runs on the server, against a fake model."""

import asyncio
import random
import statistics
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from bench import data
from bench.context import Bench, duration, expect, median_of, report, timed
from bench.datasets import LARGE_ITEMS, filled_dataset, upload
from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.evaluator_pb2 import EVALUATOR_TYPE_EXACT_MATCH, Evaluator
from evaltrail.api.v1.run_pb2_grpc import RunServiceStub
from evaltrail.sdk import evaluate_async
from harness.provider import completion, provider

ITEMS = 1000
CONCURRENCY = 64


@contextmanager
def model(
    latency_seconds: float, answer_to: Callable[[str], str] = data.answer_to
) -> Iterator[str]:
    async def answer(request: web.Request) -> web.Response:
        question = (await request.json())["messages"][-1]["content"]
        await asyncio.sleep(latency_seconds)
        return completion(answer_to(question))

    with provider(answer) as base_url:
        yield base_url


async def whole_run(bench: Bench, dataset: str, connection: str, **fields: object) -> Any:
    defaults = {"evaluators": [{"type": "exact_match"}], "concurrency": CONCURRENCY}
    id_ = await bench.create(
        "runs",
        datasetId=dataset,
        connectionId=connection,
        model="fake",
        prompt={"template": "{{input}}"},
        **defaults | fields,
    )
    while not (run := await bench.rest("GET", f"runs/{id_}"))["endedAt"]:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return run


async def run_seconds(bench: Bench, dataset: str, base_url: str, **limits: int) -> float:
    connection = await bench.create("connections", baseUrl=base_url, **limits)
    seconds, run = await timed(whole_run(bench, dataset, connection))
    (score,) = (await bench.rest("GET", f"experiments/{run['id']}/summary"))["scores"]
    expect((score["count"], score["average"]), (ITEMS, 1))
    return seconds


async def command_seconds(bench: Bench, dataset: str, base_url: str) -> float:
    connection = await bench.create("connections", baseUrl=base_url)
    seconds, run = await bench.command(
        *("run", "--dataset", dataset, "--connection", connection),
        *("--model", "fake", "--concurrency", CONCURRENCY),
    )
    expect(run["summary"]["scores"][0]["count"], ITEMS)
    return seconds


async def grpc_seconds(bench: Bench, dataset: str, base_url: str) -> float:
    stub = RunServiceStub(bench.channels["experiment"])
    request = api.StartRunRequest(
        dataset_id=dataset,
        connection_id=await bench.create("connections", baseUrl=base_url),
        model="fake",
        evaluators=[Evaluator(type=EVALUATOR_TYPE_EXACT_MATCH)],
        concurrency=CONCURRENCY,
    )

    async def run() -> int:
        id_ = (await stub.StartRun(request, metadata=bench.metadata)).run.id
        watch = stub.WatchRun(api.WatchRunRequest(run_id=id_), metadata=bench.metadata)
        return [each.run async for each in watch][-1].progress.evaluated

    seconds, evaluated = await timed(run())
    expect(evaluated, ITEMS)
    return seconds


async def evaluate_seconds(bench: Bench, dataset: str, base_url: str) -> float:
    async def task(question: str) -> object:
        request = {"messages": [{"role": "user", "content": question}]}
        async with http.post(f"{base_url}/chat/completions", json=request) as response:
            return (await response.json())["choices"][0]["message"]["content"]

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
    expect(
        [(s["count"], s["average"]) for s in result.summary["scores"]] if result.summary else None,
        [(ITEMS, 1)],
    )
    return seconds


async def runs(bench: Bench) -> None:
    dataset = await filled_dataset(bench, ITEMS)
    ways: dict[str, Callable[[Bench, str, str], Awaitable[float]]] = {
        "REST": run_seconds,
        "REST, with maxConcurrency": partial(run_seconds, maxConcurrency=CONCURRENCY),
        "gRPC": grpc_seconds,
        "SDK": evaluate_seconds,
        "CLI": command_seconds,
    }
    for latency, kind in ((0, "an instant"), (0.2, "a 200 ms")):
        for interface, run in ways.items():
            with model(latency) as base_url:
                rate = ITEMS / await median_of(partial(run, bench, dataset, base_url), 3)
            ideal = f"{rate * latency / CONCURRENCY:.0%} of the ideal" if latency else ""
            report(
                f"Run 1,000 items, {kind} model, concurrency 64",
                interface,
                f"{rate:,.0f} items/s",
                ideal,
            )


async def large_runs(bench: Bench) -> None:
    """The other things that a run can do, with an instant model."""
    count = 20 * ITEMS
    dataset = await filled_dataset(bench, count)
    with model(0) as base_url, model(0, lambda _text: '{"score": 1, "reason": "ok"}') as judge_url:
        connection = await bench.create("connections", baseUrl=base_url)
        judges = await bench.create("connections", baseUrl=judge_url)
        judge = {"type": "output_match", "connectionId": judges, "model": "fake"}
        ways: dict[str, dict[str, Any]] = {
            "exact match": {},
            "a judge": {"evaluators": [judge]},
            "reused outputs": {"reuseOutputs": True},
        }
        for way, fields in ways.items():
            seconds, run = await timed(whole_run(bench, dataset, connection, **fields))
            expect(run["progress"]["evaluated"], count)
            report(f"Run {count:,} items with {way}", "REST", f"{count / seconds:,.0f} items/s")
    request = {"datasetId": dataset, "connectionId": connection, "model": "fake"}
    seconds, plan = await timed(
        bench.rest("POST", "runs:preflight", json=request | {"evaluators": [judge]})
    )
    expect(plan["plannedCalls"], 2 * count)
    report(f"Preflight {count:,} items", "REST", duration(seconds))


async def early_stops(bench: Bench) -> None:
    """The base gets 85% right. The new model breaks 13% of the items, and mends 3%."""
    count, seeds = 2 * ITEMS, range(21)
    dataset = await filled_dataset(bench, count)

    def wrong_within(low: float, high: float) -> Callable[[str], str]:
        return lambda text: (
            "" if low <= random.Random(text).random() < high else data.answer_to(text)
        )

    with model(0, wrong_within(0, 0.15)) as before, model(0.01, wrong_within(0.03, 0.28)) as after:
        await whole_run(bench, dataset, await bench.create("connections", baseUrl=before))
        connection, calls = await bench.create("connections", baseUrl=after), []
        for seed in seeds:
            stop = {"score": "exact_match", "seed": seed}
            run = await whole_run(bench, dataset, connection, stopEarly=stop, concurrency=8)
            expect(run["stopCause"], "verdict")
            calls.append(run["progress"]["generated"])
    median = statistics.median(calls)
    report(
        f"Calls to find a 10-point drop in {count:,} items with stopEarly",
        "REST",
        f"{median:,.0f} (from {min(calls)} to {max(calls)})",
        f"{count / median:.1f}x fewer than a full run",
    )


async def under_load(bench: Bench) -> None:
    dataset, large = await filled_dataset(bench, ITEMS), data.csv_of(LARGE_ITEMS)
    times = []
    with model(0.2) as base_url:
        running = asyncio.create_task(run_seconds(bench, dataset, base_url))
        while not running.done():
            importing = asyncio.create_task(upload(bench, await bench.create("datasets"), large))
            while not importing.done():
                times.append(
                    (await timed(bench.rest("GET", f"datasets/{dataset}/items?limit=10")))[0]
                )
                await asyncio.sleep(0.005)
            expect(importing.result()["added"], LARGE_ITEMS)
        await running
    slowest = sorted(times)[len(times) * 99 // 100]
    report("A small read during a 50 MB import and a run, p99", "REST", duration(slowest))
