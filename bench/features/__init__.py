"""Each feature through each interface that has it, on small and on large data of every shape."""

from bench import tables
from bench.context import Bench
from bench.features.common import Features
from bench.features.datasets import files, items_and_versions
from bench.features.experiments import experiments
from bench.features.settings import settings, traces_and_scores
from bench.timing import COMMAND, PAGE, measure

SMALL, LARGE = 100, 10_000


async def features(bench: Bench) -> None:
    for count in (SMALL, bench.size(LARGE)):
        await _report(
            f"{count:,} items", count, files(bench, count), items_and_versions(bench, count)
        )
        await _report(f"{count:,} rows", count, experiments(bench, count))
    await _report("Others", SMALL, settings(bench), traces_and_scores(bench))


async def _report(heading: str, count: int, *groups: Features) -> None:
    tables.FEATURES.add(f"**{heading}**")
    for group in groups:
        async for name, ways in group:
            is_bulk = count > SMALL and name.startswith(("Import", "Export", "Write all"))
            tables.feature(name, await measure(ways, 1 if is_bulk else 5, {COMMAND: 1, PAGE: 1}))
