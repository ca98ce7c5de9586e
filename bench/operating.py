"""What an operator does: backup, restore, verify, and erasure."""

import asyncio
from functools import partial

from bench import data, datasets, rows, tables
from bench.context import Bench
from bench.timing import COMMAND, Ways, expect, measure, timed
from harness.stack import Stack

RECORDS = 20_000
_KEYS = ("EVALTRAIL_ADMIN_KEY", "EVALTRAIL_SECRETS_KEY")


async def operating(bench: Bench) -> None:
    count = bench.size(RECORDS)
    dataset = await datasets.filled_dataset(bench, count)
    experiment = await rows.filled_experiment(bench, data.rows(count))
    tables.FEATURES.add(f"**Operating, with {count:,} items and as many rows**")
    seconds, verified = await bench.command("verify")
    expect(verified["whole"], wanted=True)
    tables.feature("Verify the log and the tables", {COMMAND: seconds})
    await _backup(bench, dataset, count)
    await _erasure(bench, dataset, experiment, count)


async def _backup(bench: Bench, dataset: str, count: int) -> None:
    file = bench.scratch / "backup"
    seconds, saved = await bench.command("backup", file)
    tables.feature(f"Back up ({saved['bytes'] / 1e6:.0f} MB)", {COMMAND: seconds})

    keys = {name: bench.stack.service_environment[name] for name in _KEYS}
    copy = Stack(bench.scratch / "copy", keys)
    seconds, restored = await bench.command("restore", file, on=copy)
    expect(restored["messages"], saved["messages"])
    tables.feature("Restore", {COMMAND: seconds})
    starting, _ = await timed(asyncio.to_thread(copy.__enter__))
    try:
        _, listed = await bench.command("datasets", on=copy)
        expect([(each["id"], each["itemCount"]) for each in listed["datasets"]], [(dataset, count)])
    finally:
        copy.__exit__()
    tables.feature("The first start after it", {COMMAND: starting})


async def _erasure(bench: Bench, dataset: str, experiment: str, count: int) -> None:
    search = bench.ways("SearchText", {"text": "case-0000007"}, _matches, (1, 1))
    tables.feature("Find a text in the log", await measure(search, 1))
    items = iter((await bench.call("ListItems", datasetId=dataset))["items"])
    written = data.rows(count)

    async def erasing_an_item() -> Ways:
        fields = {"datasetId": dataset, "ids": [next(items)["id"]]}
        left = partial(datasets.item_count, bench, dataset)
        return bench.ways("EraseItems", fields, left, await left() - 1)

    async def row_count(_reply: object = None) -> int:
        return int((await bench.call("GetExperiment", experimentId=experiment))["rowCount"])

    async def erasing_a_row() -> Ways:
        fields = {"experimentId": experiment, "ids": [next(written)["id"]]}
        return bench.ways("EraseRows", fields, row_count, await row_count() - 1)

    tables.feature("Erase an item", await measure(erasing_an_item, 1))
    tables.feature("Erase an early row", await measure(erasing_a_row, 1))


def _matches(found: data.Json) -> tuple[int, int]:
    return len(found["items"]), len(found["rows"])
