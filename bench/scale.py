"""Ten times the data: the same work over REST at two sizes, and the ratio of their times."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from bench import data, datasets, tables
from bench.context import Bench, unique_name
from bench.memory import Peak
from bench.rows import BATCH_ROWS, batches, write
from bench.tables import SCALE, duration, verdict
from bench.timing import REST, Ways, expect, measure, side_by_side, timed

# By the work's name and its goal. The first is the writing of the data.
Work = dict[tuple[str, int], float]

RECORDS = 100_000
VERSIONS_AND_EXPERIMENTS = 1000
WHOLE, PART = 12, 2
FLAT_MEMORY = 1.25
PAGE_RECORDS = 100


async def _at_two_sizes(
    bench: Bench, size: int, noun: str, work: Callable[[int], Awaitable[Work]]
) -> None:
    size, results, peaks = bench.size(size), [], []
    SCALE.add(f"**{size:,} and {size * 10:,} {noun}**")
    for count in (size, size * 10):
        peak = Peak.of(bench.stack)
        results.append(await work(count))
        peaks.append(peak.mebibytes())

    def add(name: str, small: float, large: float, goal: float, show: tables.Show) -> None:
        ratio = large / small
        SCALE.add(
            name, show(small), show(large), f"{ratio:.1f}x", f"{goal}x", verdict(ratio <= goal)
        )

    for key in results[0]:
        add(key[0], results[0][key], results[1][key], key[1], duration)
    add("Peak memory of the largest process", peaks[0], peaks[1], FLAT_MEMORY, "{} MiB".format)

    writing, before = sum(next(iter(each.values())) for each in results), await _holdings(bench)
    seconds, result = await bench.command("rebuild")
    expect((result["damaged"], await _holdings(bench)), ([], before))
    ratio = f"{seconds / writing:.2f}x their writes"
    SCALE.add(
        "Rebuild both from the log", "", duration(seconds), ratio, "1x", verdict(seconds <= writing)
    )


async def _holdings(bench: Bench) -> list[Any]:
    return [await bench.call(rpc, projectId="*") for rpc in ("ListDatasets", "ListExperiments")]


async def _median(ways: Ways, repeats: int = 21) -> float:
    return (await measure({REST: ways[REST]}, repeats))[REST]


async def _page(bench: Bench, rpc: str, plural: str, count: int, **fields: object) -> float:
    return await _median(bench.ways(rpc, fields, lambda page: len(page[plural]), count))


async def _export(bench: Bench, route: str, count: int) -> float:
    lines: list[int] = []
    download = bench.sdk.rest.download(route, {}, lambda part: lines.append(part.count(b"\n")))
    seconds, _ = await timed(download)
    expect(sum(lines), count)
    return seconds


async def _edit(bench: Bench, dataset: str) -> float:
    items = (await bench.call("ListItems", datasetId=dataset))["items"]
    chosen = itertools.cycle(items)

    async def edits() -> Ways:
        return {REST: datasets.editing(bench, dataset, next(chosen)["id"], unique_name())[REST]}

    return (await measure(edits, len(items)))[REST]


async def items(bench: Bench) -> None:
    per_file = bench.size(datasets.LARGE_ITEMS)
    file = data.csv_of(per_file)

    async def work(count: int) -> Work:
        dataset, importing = await bench.create("datasets"), 0.0
        for _ in range(count // per_file):
            importing += (await timed(datasets.upload(bench, dataset, file, mode="append")))[0]
        expect(await datasets.item_count(bench, dataset), count)
        named = {"datasetId": dataset}
        cursor = (await bench.call("ListItems", **named, skip=count - 500))["nextCursor"]
        search = bench.ways("ListItems", named | {"q": "0absent"}, lambda page: page["items"], [])
        return {
            (f"Import, in files of {len(file) / 1e6:.0f} MB", WHOLE): importing,
            ("Export", WHOLE): await _export(bench, f"datasets/{dataset}/export", count),
            ("A search that finds nothing", WHOLE): await _median(search, 1),
            ("A deep page", PART): await _page(
                bench, "ListItems", "items", PAGE_RECORDS, **named, cursor=cursor
            ),
            ("An edit", PART): await _edit(bench, dataset),
            ("The diff of that edit", PART): await _page(
                bench, "DiffVersions", "changes", 1, **named
            ),
        }

    await _at_two_sizes(bench, RECORDS, "items", work)


async def rows(bench: Bench) -> None:
    async def work(count: int) -> Work:
        base, new = [await bench.create("experiments") for _ in range(2)]
        writing, named = 0.0, {"experimentId": new}
        for seed, experiment in enumerate((base, new)):
            for part in batches(data.rows(count, seed), RECORDS):
                writing += await write(bench.calls.over_rest, part, BATCH_ROWS, experiment)
        summary = bench.ways(
            "GetSummary",
            named | {"compareTo": base},
            lambda found: [score["pairs"] for score in found["scores"]],
            [count] * 2,
        )
        more = ([{**row, "id": f"more-{row['id']}"}] for row in data.rows(200))

        async def one_row() -> Ways:
            fields = named | {"rows": next(more)}
            return {REST: bench.ways("WriteRows", fields, lambda r: len(r["rowIds"]), 1)[REST]}

        return {
            ("Write two experiments", WHOLE): writing,
            ("Their first paired summary", WHOLE): await _median(summary, 1),
            ("Export", WHOLE): await _export(bench, f"experiments/{new}/export", count),
            ("A page", PART): await _page(bench, "ListRows", "rows", PAGE_RECORDS, **named),
            ("A further page of a comparison", PART): await _page(
                bench, "CompareExperiments", "rows", 50, experimentIds=[base, new], limit=50, page=9
            ),
            ("A page sorted by a score", PART): await _page(
                bench, "ListRows", "rows", PAGE_RECORDS, **named, sort="concise"
            ),
            ("Write one row", PART): (await measure(one_row, 101))[REST],
        }

    await _at_two_sizes(bench, RECORDS, "rows", work)


async def counts(bench: Bench) -> None:
    async def work(count: int) -> Work:
        project = await bench.create("projects")
        dataset = await bench.create("datasets", projectId=project)
        named, size = {"datasetId": dataset}, bench.size(PAGE_RECORDS)
        await datasets.upload(bench, dataset, data.csv_of(1000))
        writing = await side_by_side(
            lambda n: bench.call("WriteItems", **named, items=[{"id": n % 10, "input": n}]),
            range(count),
        )
        writing += await side_by_side(lambda _: bench.create("experiments", **named), range(count))
        newest = await bench.create("experiments", **named)
        return {
            ("Make them", WHOLE): writing,
            ("Read 1,000 items at an old version", PART): await _page(
                bench, "ListItems", "items", 1000, **named, version=5, limit=1000
            ),
            ("An edit", PART): await _edit(bench, dataset),
            ("A page of versions", PART): await _page(
                bench, "ListVersions", "versions", size, **named, limit=size
            ),
            ("A page of experiments", PART): await _page(
                bench, "ListExperiments", "experiments", size, projectId=project, limit=size
            ),
            ("A summary", PART): await _page(bench, "GetSummary", "scores", 0, experimentId=newest),
            ("A page of the audit trail", PART): await _page(
                bench, "ListAuditEvents", "events", size, projectId=project, limit=size
            ),
        }

    await _at_two_sizes(bench, VERSIONS_AND_EXPERIMENTS, "versions and experiments", work)
