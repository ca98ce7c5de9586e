"""The fake model. As a program it takes a latency, prints its URL and runs while input is open."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web

from bench import data
from harness.provider import completion, provider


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


@contextmanager
def model_process(latency_seconds: float) -> Iterator[str]:
    """So that it does not share an interpreter with the SDK that is timed."""
    command = [sys.executable, "-m", __name__, str(latency_seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout.readline().decode().strip()


if __name__ == "__main__":
    with model(float(sys.argv[1])) as url:
        print(url, flush=True)
        sys.stdin.read()
