"""Ten times the data: the same work at two sizes, and the ratio of their times."""

from collections.abc import Awaitable, Callable

from bench import data
from bench.context import Bench, duration, expect, median_time, report, side_by_side, timed
from bench.datasets import LARGE_ITEMS, edit_seconds, upload
from bench.rows import batches, write_over_rest

Times = dict[str, float]

RECORDS = 100_000
VERSIONS_AND_EXPERIMENTS = 1000


async def _at_two_sizes(
    bench: Bench, size: int, noun: str, measure: Callable[[int], Awaitable[Times]]
) -> float:
    """Returns the seconds that went into bulk writes, which are the first of each size's times."""
    with bench.peak_memory() as small_peak:
        small = await measure(size)
    with bench.peak_memory() as large_peak:
        large = await measure(size * 10)
    sizes = f"{size:,} and {size * 10:,} {noun}"
    for name in small:
        times = f"{duration(small[name])}, {duration(large[name])}"
        report(f"{sizes}: {name}", "REST", times, f"{large[name] / small[name]:.1f}x")
    report(f"{sizes}: memory", "", f"{small_peak[0]}, {large_peak[0]}")
    return next(iter(small.values())) + next(iter(large.values()))


async def _rebuild(bench: Bench, what: str, writing_seconds: float) -> None:
    seconds, result = await bench.command("rebuild")
    expect(result["damaged"], [])
    report(
        f"Rebuild those {what}",
        "CLI",
        duration(seconds),
        f"{seconds / writing_seconds:.2f}x the time of their writes",
    )


async def _read_seconds(bench: Bench, path: str, repeats: int = 21) -> float:
    return (await median_time(lambda: bench.rest("GET", path), repeats))[0]


async def items(bench: Bench) -> None:
    file = data.csv_of(LARGE_ITEMS)

    async def measure(count: int) -> Times:
        dataset, importing = await bench.create("datasets"), 0.0
        for _ in range(count // LARGE_ITEMS):
            importing += (await timed(upload(bench, dataset, file, mode="append")))[0]
        route = f"datasets/{dataset}"
        expect((await bench.rest("GET", route))["itemCount"], count)
        cursor = (await bench.rest("GET", f"{route}/items?skip={count - 500}"))["nextCursor"]
        return {
            "import, in files of 50 MB": importing,
            "export": (await timed(bench.download(f"{route}/export")))[0],
            "search that finds nothing": await _read_seconds(bench, f"{route}/items?q=0absent", 1),
            "a deep page": await _read_seconds(bench, f"{route}/items?cursor={cursor}"),
            "an edit": await edit_seconds(bench, dataset),
            "the diff of that edit": await _read_seconds(bench, f"{route}/diff", 3),
        }

    await _rebuild(bench, "items", await _at_two_sizes(bench, RECORDS, "items", measure))


async def rows(bench: Bench) -> None:
    async def measure(count: int) -> Times:
        base, new = [await bench.create("experiments") for _ in range(2)]
        writing = 0.0
        for seed, experiment in enumerate((base, new)):
            for part in batches(data.rows(count, seed), RECORDS):
                writing += await write_over_rest(bench, experiment, part, 1000)
        route = f"experiments/{new}"
        summarising, summary = await timed(bench.rest("GET", f"{route}/summary?compareTo={base}"))
        expect([score["pairs"] for score in summary["scores"]], [count] * 2)
        comparison = f"experiment-comparisons?experimentIds={base},{new}&limit=50"
        await bench.rest("GET", comparison)
        more = ({"rows": [{**row, "id": f"more-{row['id']}"}]} for row in data.rows(101))
        return {
            "write both experiments": writing,
            "paired summary": summarising,
            "export": (await timed(bench.download(f"{route}/export")))[0],
            "a page": await _read_seconds(bench, f"{route}/rows"),
            "a further page of a comparison": await _read_seconds(bench, f"{comparison}&page=9", 3),
            "a page sorted by a score": await _read_seconds(bench, f"{route}/rows?sort=concise", 3),
            "write one row": (
                await median_time(lambda: bench.rest("POST", f"{route}/rows", json=next(more)), 101)
            )[0],
        }

    await _rebuild(bench, "rows", await _at_two_sizes(bench, RECORDS, "rows", measure))


async def counts(bench: Bench) -> None:
    async def measure(count: int) -> Times:
        project = await bench.create("projects")
        dataset = await bench.create("datasets", projectId=project)
        route = f"datasets/{dataset}"
        await upload(bench, dataset, data.csv_of(1000))
        edits = ({"items": [{"id": n % 10, "input": n}]} for n in range(count))
        writing = await side_by_side(
            lambda edit: bench.rest("POST", f"{route}/items", json=edit), edits
        )
        writing += await side_by_side(
            lambda _: bench.create("experiments", datasetId=dataset), range(count)
        )
        newest = await bench.create("experiments", datasetId=dataset)
        return {
            "make them": writing,
            "read 1,000 items at an old version": await _read_seconds(
                bench, f"{route}/items?version=5&limit=1010"
            ),
            "an edit": await edit_seconds(bench, dataset),
            "a page of versions": await _read_seconds(bench, f"{route}/versions"),
            "a page of experiments": await _read_seconds(bench, f"experiments?projectId={project}"),
            "a summary": await _read_seconds(bench, f"experiments/{newest}/summary"),
            "a page of the audit trail": await _read_seconds(bench, "audit"),
        }

    noun = "versions and experiments"
    await _rebuild(bench, noun, await _at_two_sizes(bench, VERSIONS_AND_EXPERIMENTS, noun, measure))
