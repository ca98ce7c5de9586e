"""Pages in a real browser, over 100,000 rows and items."""

import asyncio
import statistics

from bench import data
from bench.context import Bench, duration, expect, report
from bench.datasets import LARGE_ITEMS, upload
from bench.rows import write_over_rest
from bench.scale import RECORDS
from harness.browser import chromium, signed_in
from harness.stack import Stack

VISITS = 6
_LOADED_MS = "performance.getEntriesByType('navigation')[0].loadEventStart"


def _visit(stack: Stack, paths: dict[str, str]) -> None:
    with chromium() as browser:
        page = signed_in(browser, stack.url, stack.admin_key)
        for name, path in paths.items():
            times = []
            for _ in range(VISITS):
                page.goto(path)
                times.append(page.evaluate(_LOADED_MS) / 1000)
                expect(page.locator("tbody tr").count() > 0, wanted=True)
            first, later = duration(times[0]), duration(statistics.median(times[1:]))
            report(f"{name}, of {RECORDS:,}", "page", later, f"first visit {first}")


async def pages(bench: Bench) -> None:
    dataset, file = await bench.create("datasets"), data.csv_of(LARGE_ITEMS)
    for _ in range(RECORDS // LARGE_ITEMS):
        await upload(bench, dataset, file, mode="append")
    base, new = [await bench.create("experiments") for _ in range(2)]
    for seed, experiment in enumerate((base, new)):
        await write_over_rest(bench, experiment, list(data.rows(RECORDS, seed)), 1000)
    paths = {
        "Items": f"/datasets/{dataset}",
        "An experiment's rows": f"/experiments/{new}",
        "Rows sorted by a score": f"/experiments/{new}?sort=concise",
        "One row": f"/experiments/{new}/row",
        "A comparison": f"/compare?id={base}&id={new}",
        "The list of experiments": "/experiments",
    }
    await asyncio.to_thread(_visit, bench.stack, paths)
