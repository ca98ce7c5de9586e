"""What idle schedules cost, and how soon a due one starts."""

import asyncio
from datetime import UTC, datetime, timedelta

from bench.context import Bench
from bench.datasets import filled_dataset
from bench.model import model
from bench.tables import OTHERS, duration
from bench.timing import side_by_side

IDLE_SCHEDULES = 1000
DUE_TOGETHER = 100
_WATCH_SECONDS = 3


async def _idle_share(bench: Bench) -> float:
    """The share of one core that the scheduler and PostgreSQL take together."""
    postgres = bench.stack.process("postgres")
    processes = [bench.stack.process("scheduler"), *postgres.children()]
    processes = [p for p in processes if "autovacuum worker" not in " ".join(p.cmdline())]

    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before = used()
    await asyncio.sleep(_WATCH_SECONDS)
    return (used() - before) / _WATCH_SECONDS


async def _delays(bench: Bench, run: dict[str, str], count: int) -> list[float]:
    """From the time that so many schedules are due to the creation of each one's run."""
    due = (datetime.now(UTC) + timedelta(seconds=65)).replace(second=0, microsecond=0)
    at, dataset = {"times": [f"{due:%H:%M}"]}, await filled_dataset(bench, 1)
    for _ in range(count):
        await bench.create("schedules", run=run | {"datasetId": dataset}, at=at)
    await asyncio.sleep((due - datetime.now(UTC)).total_seconds())
    route = f"runs?datasetId={dataset}&limit={count}"
    while len(runs := (await bench.rest("GET", route))["runs"]) < count:  # noqa: ASYNC110
        await asyncio.sleep(1)
    return sorted((datetime.fromisoformat(r["createdAt"]) - due).total_seconds() for r in runs)


async def schedules(bench: Bench) -> None:
    with model(0) as base_url:
        run = {
            "datasetId": await filled_dataset(bench, 10),
            "connectionId": await bench.create("connections", baseUrl=base_url),
            "model": "fake",
        }
        idle, together = bench.size(IDLE_SCHEDULES), bench.size(DUE_TOGETHER)
        seconds = await side_by_side(
            lambda _: bench.create("schedules", run=run, every={"days": 1}), range(idle)
        )
        OTHERS.add("Save schedules, 8 clients", f"{idle / seconds:,.0f} a second")
        await asyncio.sleep(1)
        OTHERS.add(
            f"The scheduler and PostgreSQL with {idle:,} idle schedules",
            f"{await _idle_share(bench):.1%} of a core",
        )
        delays = await _delays(bench, run, together)
        OTHERS.add(
            "From a schedule's time to its run",
            f"{duration(delays[0])}, and {duration(delays[-1])} for the last of {together}",
        )
