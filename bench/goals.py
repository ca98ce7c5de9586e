"""The goals that need no peer, apart from those at ten times the data."""

import asyncio
import random
import statistics
from collections.abc import Callable
from functools import partial

from bench import data, rows, runs, tables, traces
from bench.baseline import copy_seconds
from bench.context import Bench
from bench.datasets import LARGE_ITEMS, filled_dataset, upload
from bench.model import model
from bench.timing import COMMAND, REST, expect, measure, percentile

BULK_ROWS = 30_000
PAGE_RECORDS = 100_000
COPY_RATIO_MAX = 5
RESPONSIVE_SECONDS = 0.3


async def goals(bench: Bench) -> None:
    await _start_up(bench)
    await traces.acknowledgements(bench)
    await _bulk_writes(bench)
    await _early_stops(bench)
    await _under_load(bench)
    await _pages(bench)


async def _start_up(bench: Bench) -> None:
    ways = bench.ways("ListDatasets", {}, lambda page: page["datasets"], [], command=["datasets"])
    times = await measure(ways, 7, {COMMAND: 7})
    tables.within("A client command, from its start to its end", times[COMMAND], RESPONSIVE_SECONDS)


async def _bulk_writes(bench: Bench) -> None:
    written = list(data.rows(bench.size(BULK_ROWS)))
    several = rows.writing(bench, written, rows.BATCH_ROWS)
    ways = {f"8 clients over {name}": way for name, way in several.items()}
    ways |= rows.writing_alone(bench, written)
    times = await measure({"COPY": partial(copy_seconds, bench, written)} | ways, 3)
    copy, show = times.pop("COPY"), tables.rate_of(len(written), "rows")
    for name, seconds in times.items():
        tables.against_goal(
            f"Write rows in batches of {rows.BATCH_ROWS:,}, {name}",
            f"{show(seconds)}, 1/{seconds / copy:.1f} of `COPY`'s {show(copy)}",
            f"1/{COPY_RATIO_MAX}",
            seconds / copy <= COPY_RATIO_MAX,
        )


async def _early_stops(bench: Bench) -> None:
    """The base gets 85% right. The new model breaks 13% of the items, and mends 3%."""
    count, calls = 2 * runs.ITEMS, []
    dataset = await filled_dataset(bench, count)

    def wrong_within(low: float, high: float) -> Callable[[str], str]:
        return lambda text: (
            "" if low <= random.Random(text).random() < high else data.answer_to(text)
        )

    with (
        model(0, wrong_within(0, 0.15)) as before,
        model(0.01, wrong_within(0.03, 0.28)) as after,
    ):
        base, new = [await bench.create("connections", baseUrl=url) for url in (before, after)]
        await runs.until_ended(bench, "StartRun", runs.request_for(dataset, base))
        for seed in range(bench.size(21)):
            stop = {"score": "exact_match", "seed": seed}
            request = runs.request_for(dataset, new, stopEarly=stop, concurrency=8)
            run = await runs.until_ended(bench, "StartRun", request)
            expect(run["stopCause"], "verdict")
            calls.append(run["progress"]["generated"])
    median = statistics.median(calls)
    tables.against_goal(
        f"Model calls to find a 10-point drop in {count:,} items with `stopEarly`",
        f"{median:,.0f} (from {min(calls)} to {max(calls)}), {count / median:.1f}x fewer",
        "10x fewer",
        count / median >= 10,
    )


async def _under_load(bench: Bench) -> None:
    count, large_count, times = bench.size(runs.ITEMS), bench.size(LARGE_ITEMS), []
    dataset, large = await filled_dataset(bench, count), data.csv_of(large_count)
    fields = {"datasetId": dataset, "limit": 10}
    read = bench.ways("ListItems", fields, lambda page: len(page["items"]), 10)[REST]
    with model(0.2) as model_url:
        running = asyncio.create_task(runs.over_rest(bench, dataset, count, model_url))
        while not running.done():
            importing = asyncio.create_task(upload(bench, await bench.create("datasets"), large))
            while not importing.done():
                times.append(await read())
                await asyncio.sleep(0.005)
            expect(importing.result()["added"], large_count)
        await running
    workload = f"A small read during a {len(large) / 1e6:.0f} MB import and a run, p99"
    tables.within(workload, percentile(times, 99), 0.1)


async def _pages(bench: Bench) -> None:
    count, project = bench.size(PAGE_RECORDS), await bench.create("projects")
    dataset, file = await bench.create("datasets", projectId=project), data.csv_of(count // 2)
    for _ in range(2):
        await upload(bench, dataset, file, mode="append")
    base, new = [
        await rows.filled_experiment(bench, data.rows(count, seed), projectId=project)
        for seed in range(2)
    ]
    question = next(data.items(1))["input"][:20]
    await bench.visitor.visit("/datasets", "Datasets")
    for name, path, text in (
        ("items", f"/datasets/{dataset}", question),
        ("an experiment against its base", f"/experiments/{new}", question),
        ("its rows sorted by a score", f"/experiments/{new}?sort=concise", "concise"),
        ("one row", f"/experiments/{new}/row", question),
        ("a comparison", f"/compare?id={base}&id={new}", question),
        ("the list of experiments", f"/experiments?project={project}", new),
    ):
        first, *later = [await bench.visitor.visit(path, text) for _ in range(4)]
        note = f" at first, then {tables.duration(statistics.median(later))}"
        tables.within(f"A page over {count:,}: {name}", first, RESPONSIVE_SECONDS, note)
