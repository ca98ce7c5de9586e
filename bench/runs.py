"""Runs on the server, against a fake model."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import aiohttp
from aiohttp import web

from bench import data
from bench.context import Bench, duration, expect, median_of, report, timed
from bench.datasets import LARGE_ITEMS, filled_dataset, upload
from evaltrail.sdk import evaluate_async
from harness.provider import completion, provider

ITEMS = 1000
CONCURRENCY = 64


@contextmanager
def model(latency_seconds: float) -> Iterator[str]:
    async def answer(request: web.Request) -> web.Response:
        question = (await request.json())["messages"][-1]["content"]
        await asyncio.sleep(latency_seconds)
        return completion(data.answer_to(question))

    with provider(answer) as base_url:
        yield base_url


async def run_seconds(bench: Bench, dataset: str, base_url: str) -> float:
    connection = await bench.create("connections", baseUrl=base_url)

    async def run() -> str:
        id_ = await bench.create(
            "runs",
            datasetId=dataset,
            connectionId=connection,
            model="fake",
            prompt={"template": "{{input}}"},
            evaluators=[{"type": "exact_match"}],
            concurrency=CONCURRENCY,
        )
        while not (await bench.rest("GET", f"runs/{id_}"))["endedAt"]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return id_

    seconds, id_ = await timed(run())
    (score,) = (await bench.rest("GET", f"experiments/{id_}/summary"))["scores"]
    expect((score["count"], score["average"]), (ITEMS, 1))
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
    for latency, kind in ((0, "an instant"), (0.2, "a 200 ms")):
        for interface, run in (("REST", run_seconds), ("SDK", evaluate_seconds)):
            with model(latency) as base_url:
                rate = ITEMS / await median_of(partial(run, bench, dataset, base_url), 3)
            ideal = f"{rate * latency / CONCURRENCY:.0%} of the ideal" if latency else ""
            report(
                f"Run 1,000 items, {kind} model, concurrency 64",
                interface,
                f"{rate:,.0f} items/s",
                ideal,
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
