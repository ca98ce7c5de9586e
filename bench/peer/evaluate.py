"""Runs in Phoenix's environment: URL DATASET MODEL_URL. Prints the seconds and the experiment."""

import contextlib
import sys
import time

import aiohttp
import uvloop
from phoenix.client import AsyncClient

from bench.asking import CONCURRENCY, ask_model


async def main(url: str, dataset_id: str, model_url: str) -> None:
    # The SDK binds arguments by their names.
    async def task(input: dict[str, str]) -> str:
        return await ask_model(http, model_url, input["input"])

    async def exact_match(output: str, expected: dict[str, str]) -> bool:
        return output == expected["expected_output"]

    async with aiohttp.ClientSession() as http:
        client, started = AsyncClient(base_url=url), time.perf_counter()
        with contextlib.redirect_stdout(sys.stderr):
            experiment = await client.experiments.run_experiment(
                dataset=await client.datasets.get_dataset(dataset=dataset_id, timeout=60),
                task=task,
                evaluators=[exact_match],
                concurrency=CONCURRENCY,
                print_summary=False,
            )
        print(time.perf_counter() - started, experiment["experiment_id"])


uvloop.run(main(*sys.argv[1:]))
