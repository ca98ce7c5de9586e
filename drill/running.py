"""One drill, from an empty directory to its history."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import aiohttp

from drill.checking import check
from drill.client import Client, Refused
from drill.cluster import PATIENCE_SECONDS, Cluster
from drill.faults import Round, strike
from drill.history import Found, History, Problem
from drill.load import ERASABLE, SHELVES, Load, Scene, set_scene
from drill.watching import watching
from harness.provider import provider

_POLL_SECONDS = 0.05


class Stuck(Exception):
    pass


@contextlib.asynccontextmanager
async def _patiently(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise Stuck(f"{what} took more than {PATIENCE_SECONDS} s") from None


async def run_drill(path: Path, rounds: Sequence[Round], pause_seconds: float) -> History:
    history = History()
    load = Load(history, pause_seconds)
    with provider(load.answer_as_model) as model_url:
        async with (
            Cluster.running(path) as cluster,
            aiohttp.ClientSession(
                f"{cluster.url}/api/v1/",
                headers={"x-api-key": cluster.admin_key},
                timeout=aiohttp.ClientTimeout(),
            ) as http,
        ):
            reader = Client(http)
            try:
                async with _patiently("setting up"):
                    scene = await set_scene(reader, model_url)
                await _under_load(cluster, rounds, load, scene, http, history)
                async with _patiently("the last checks"):
                    await cluster.until_ready()
                    history.problems += await _last_checks(cluster, reader, scene, history)
            except* Stuck as errors:
                history.problems += (Problem("stuck", str(each)) for each in errors.exceptions)
            except* Refused as errors:
                history.problems += (Problem("refused", str(each)) for each in errors.exceptions)
            for name, count in cluster.crashes().items():
                history.problems.append(Problem("crashed", f"{name} ended {count} times by itself"))
    return history


async def _under_load(
    cluster: Cluster,
    rounds: Sequence[Round],
    load: Load,
    scene: Scene,
    http: aiohttp.ClientSession,
    history: History,
) -> None:
    clients = {Client(http, history): step for step in load.steps(scene)}
    slow = {Client(http): step for step in load.slow_steps(scene)}

    async def until_all_are_served() -> None:
        now = time.monotonic()
        async with _patiently("serving every client"):
            while any(client.served_at < now for client in clients):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)

    async with asyncio.TaskGroup() as tasks:
        working = [
            tasks.create_task(load.repeat(step, each)) for each, step in (clients | slow).items()
        ]
        await until_all_are_served()
        for number, faults in enumerate(rounds, 1):
            said = "; ".join(map(str, faults))
            print(f"{time.strftime('%X')} round {number} of {len(rounds)}: {said}", file=sys.stderr)
            async with watching(cluster) as nats:
                await strike(cluster, nats, faults)
            history.faults += faults
            await until_all_are_served()
            if history.problems:  # The logs' last lines then show why.
                print(f"Stopping early: {history.problems[0].detail}", file=sys.stderr)
                break
        load.is_ending = True
        async with _patiently("finishing the last writes and runs"):
            await asyncio.wait(working)


async def _last_checks(
    cluster: Cluster, reader: Client, scene: Scene, history: History
) -> list[Problem]:
    found = await _read_everything(reader, scene)
    problems = list(check(history.writes, found))
    for command in ("verify", "rebuild"):
        if (done := await cluster.command(command)).returncode:
            problems.append(Problem("wrong", f"{command} failed: {done.stdout}{done.stderr}"))
    again = await _read_everything(reader, scene)
    for name, before, after in zip(Found._fields, found, again, strict=True):
        if before != after:
            problems.append(Problem("wrong", f"{name} read differently after a rebuild"))
    return problems


async def _read_everything(client: Client, scene: Scene) -> Found:
    while True:  # The scheduler concludes a firing a moment after its run has ended.
        firings = await client.all(f"schedules/{scene.schedule}/firings")
        if all(firing["endedAt"] for firing in firings):
            break
        await asyncio.sleep(_POLL_SECONDS)
    runs = await client.all("runs")
    return Found(
        items=await client.all(f"datasets/{scene.dataset}/items"),
        versions=await client.all(f"datasets/{scene.dataset}/versions"),
        rows=await client.all(f"experiments/{scene.experiment}/rows"),
        erasable=[
            each
            for shelf in SHELVES
            for holder in await client.all(shelf.holders)
            if holder["name"].startswith(ERASABLE)
            for each in await client.all(f"{shelf.holders}/{holder['id']}/{shelf.records}")
        ],
        runs=runs,
        rows_of_runs={run["id"]: await client.all(f"experiments/{run['id']}/rows") for run in runs},
        firings=firings,
        traces=await client.all("traces"),
        keys=await client.all("keys"),
        audit=await client.all("audit", "events"),
    )
