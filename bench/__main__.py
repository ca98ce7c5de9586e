"""./dev bench [SUITE ...]: prints a Markdown table. Each suite gets a new stack."""

import argparse
import secrets
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
import uvloop

from bench import datasets, memory, pages, rows, runs, scale, schedules, traces
from bench.context import Bench, duration, report
from harness.stack import Stack

Suite = Callable[[Bench], Awaitable[None]]

SUITES: dict[str, Suite] = {
    "imports": datasets.imports,
    "versions": datasets.versions,
    "files": datasets.files,
    "writes": rows.writes,
    "reads": rows.reads,
    "comparisons": rows.comparisons,
    "runs": runs.runs,
    "large-runs": runs.large_runs,
    "early-stops": runs.early_stops,
    "schedules": schedules.schedules,
    "traces": traces.traces,
    "pages": pages.pages,
    "load": runs.under_load,
    "memory-requests": memory.requests,
    "memory-files": memory.files,
    "scale-items": scale.items,
    "scale-rows": scale.rows,
    "scale-counts": scale.counts,
}


async def measure(suite: Suite, stack: Stack, scratch: Path) -> None:
    headers = {"x-api-key": stack.admin_key}
    async with aiohttp.ClientSession(headers=headers, read_bufsize=1 << 20) as http:
        bench = Bench(stack, http, scratch)
        await suite(bench)
        await bench.close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    names = parser.parse_args().suites or list(SUITES)
    if unknown := set(names) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    print("| Workload | Interface | Result | Beside |\n|---|---|---|---|")
    starts = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            with Stack(
                Path(scratch, "data"), {"EVALTRAIL_ADMIN_KEY": secrets.token_hex()}
            ) as stack:
                starts.append(time.perf_counter() - started)
                uvloop.run(measure(SUITES[name], stack, Path(scratch)))
    report("Start to ready, from an empty directory", "CLI", duration(statistics.median(starts)))


main()
