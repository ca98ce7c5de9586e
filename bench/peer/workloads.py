"""The same work for both products, by turns. Each is idle while the other is timed."""

import itertools
from functools import partial
from statistics import median
from typing import Any

from bench import data, datasets, rows, runs, tables
from bench.asking import CONCURRENCY
from bench.context import Bench, http_client, listed, unique_name
from bench.data import Json
from bench.memory import Peak
from bench.model import model_process
from bench.peer.client import Phoenix
from bench.peer.server import phoenix_server
from bench.timing import COMMAND, PHOENIX, REST, SDK, Ways, measure

ITEMS, ROWS = 10_000, 2_000
IMPORT_MEBIBYTES_MAX = 300
IDEAL_SHARE_MIN = 0.9
MODEL_SECONDS = 0.2


async def beside_phoenix(bench: Bench) -> None:
    async with http_client() as http, phoenix_server(bench.scratch, http) as server:
        phoenix = Phoenix(server, http)
        starts = {PHOENIX: server.start_seconds, COMMAND: bench.start_seconds}
        tables.beside_phoenix("Start to ready, from an empty directory", starts, 3)
        # The largest imports come last, so that Phoenix reads from the smallest tables.
        await _Experiments(bench, phoenix).measure()
        await _runs(bench, phoenix)
        await _versions(bench, phoenix)
        await _csv_imports(bench, phoenix)


async def _versions(bench: Bench, phoenix: Phoenix) -> None:
    items = list(data.items(bench.size(ITEMS)))
    count, imported = len(items), list[Json]()

    async def their_import() -> float:
        seconds, dataset = await phoenix.import_json(items)
        imported.append(dataset)
        return seconds

    async def imports() -> Ways:
        return {PHOENIX: their_import} | await datasets.writing(bench, items)

    times = await measure(imports, 5, {PHOENIX: 2})
    tables.beside_phoenix(f"Import {count:,} items, JSON", times, 15)

    theirs, ours = imported[-1], await bench.create("datasets")
    ids = (await bench.call("WriteItems", datasetId=ours, items=items))["itemIds"]
    examples = await phoenix.examples(theirs)
    await phoenix.analyse()
    chosen = itertools.cycle(zip(ids, examples, strict=True))

    async def edits() -> Ways:
        (id_, example), answer = next(chosen), unique_name()
        their_edit = partial(phoenix.edit, theirs, example["id"], answer)
        return {PHOENIX: their_edit, **datasets.editing(bench, ours, id_, answer)}

    tables.beside_phoenix("Edit one item", await measure(edits, bench.size(200)), 2)

    answers = sorted(item["expectedOutput"] for item in items)
    reads = {PHOENIX: partial(phoenix.read_items, theirs, answers)} | bench.ways(
        "ListItems",
        {"datasetId": ours, "version": 1, "limit": count},
        lambda reply: sorted(item["expectedOutput"] for item in listed(reply, "items")),
        answers,
        sdk=lambda: bench.sdk.items(ours, version=1),
        command=("dataset", "items", ours, "--version", 1, "--limit", count),
    )
    times = await measure(reads, 7, {PHOENIX: 3})
    tables.beside_phoenix(f"Read {count:,} items at an old version", times, 10)


async def _csv_imports(bench: Bench, phoenix: Phoenix) -> None:
    async def imports(file: bytes, count: int) -> Ways:
        theirs = partial(phoenix.import_csv, file, count)
        return {PHOENIX: theirs, **await datasets.importing(bench, file, count)}

    count = bench.size(ITEMS)
    times = await measure(partial(imports, data.csv_of(count), count), 5, {PHOENIX: 2})
    tables.beside_phoenix(f"Import {count:,} items, CSV", times, 15)

    count = bench.size(datasets.LARGE_ITEMS)
    file, ours, theirs = data.csv_of(count), Peak.of(bench.stack), Peak([phoenix.server.pid])
    times = await measure(partial(imports, file, count), 3, {PHOENIX: 1, SDK: 1, COMMAND: 1})
    tables.beside_phoenix(f"Import a {len(file) / 1e6:.0f} MB CSV", times, 15)
    peaks = {PHOENIX: float(theirs.mebibytes()), REST: ours.mebibytes()}
    goal = (f"{IMPORT_MEBIBYTES_MAX} MiB", peaks[REST] <= IMPORT_MEBIBYTES_MAX)
    tables.beside_phoenix("The largest process meanwhile", peaks, goal, "{:.0f} MiB".format)


class _Experiments:
    """A base and a new experiment, with the same rows in both products."""

    def __init__(self, bench: Bench, phoenix: Phoenix) -> None:
        self._bench, self._phoenix, self._count = bench, phoenix, bench.size(ROWS)
        self._rows = [list(data.rows(self._count, seed)) for seed in range(2)]
        self._ours: list[str] = []
        self._theirs: list[str] = []
        self._their_run = ""

    async def measure(self) -> None:
        await self._writes()
        await self._phoenix.analyse()
        await self._summary()
        await self._read()
        await self._comparison(min(50, self._count), goal=4, their_repeats=11)
        await self._comparison(self._count, goal=50, their_repeats=2)

    async def _writes(self) -> None:
        bench, phoenix, their_times = self._bench, self._phoenix, []
        _, dataset = await phoenix.import_json(list(data.items(self._count)))
        examples = await phoenix.examples(dataset)
        await phoenix.analyse()
        # Ours would write so few in batches too quickly to time.
        many = list(data.rows(10 * self._count))
        single, batched = [], []
        for side in self._rows:
            self._theirs.append(await phoenix.create_experiment(dataset))
            seconds, run_ids = await phoenix.write_rows(self._theirs[-1], examples, side)
            their_times.append(seconds)
            self._their_run = run_ids[side[0]["id"]]
            self._ours.append(await rows.filled_experiment(bench, side))
            single.append(await measure(rows.writing(bench, side, 1), 1))
            batched.append(await measure(rows.writing(bench, many, 100), 2))
        for shape, turns, count, goal in (
            ("batches of 100", batched, len(many), 250),
            ("one row per request", single, self._count, 10),
        ):
            times = {name: median(turn[name] for turn in turns) / count for name in turns[0]}
            times[PHOENIX] = median(their_times) / self._count
            workload = f"Write rows with two scores, 8 clients, {shape}"
            tables.beside_phoenix(workload, times, goal, tables.rate_of(1, "rows"))

    async def _write_again(self) -> None:
        """So that neither can answer from what it remembers."""
        row = self._rows[1][0]
        await self._phoenix.write_score(self._their_run, "concise", row["scores"]["concise"])
        await self._bench.call("WriteRows", experimentId=self._ours[1], rows=[row])

    async def _summary(self) -> None:
        (base, new), wanted = self._ours, data.averages(self._rows[1])

        async def summaries() -> Ways:
            await self._write_again()
            theirs = partial(self._phoenix.summary, self._theirs[1], wanted)
            return {PHOENIX: theirs} | self._bench.ways(
                "GetSummary",
                {"experimentId": new, "compareTo": base},
                lambda summary: rows.averages_in(summary, "pairs"),
                wanted,
                sdk=lambda: self._bench.sdk.summary(new, compare_to=base),
                command=("compare", base, new),
            )

        workload = f"Summary of {self._count:,} rows after a write; ours has paired statistics"
        tables.beside_phoenix(workload, await measure(summaries, 21), 2)

    async def _read(self) -> None:
        new, wanted = self._ours[1], sorted(map(data.result_of, self._rows[1]))
        theirs = partial(self._phoenix.read_rows, self._theirs[1], wanted)
        reads = {PHOENIX: theirs} | self._bench.ways(
            "ListRows",
            {"experimentId": new, "limit": self._count},
            lambda reply: sorted(map(data.result_of, listed(reply, "rows"))),
            wanted,
            sdk=lambda: self._bench.sdk.rows(new),
            command=("experiment", "rows", new, "--limit", self._count),
        )
        times = await measure(reads, 15, {PHOENIX: 5})
        tables.beside_phoenix(f"Read {self._count:,} rows with scores", times, 10)

    async def _comparison(self, limit: int, goal: int, their_repeats: int) -> None:
        known = {tuple(map(data.result_of, pair)) for pair in zip(*self._rows, strict=True)}
        (base, new), (their_base, their_new) = self._ours, self._theirs

        def right_pairs(reply: Any) -> int:
            sides = ([*case["results"][base], *case["results"][new]] for case in reply["rows"])
            return len(known & {tuple(map(data.result_of, pair)) for pair in sides})

        async def comparisons() -> Ways:
            await self._write_again()
            theirs = partial(self._phoenix.compare, their_base, their_new, limit, known)
            return {PHOENIX: theirs} | self._bench.ways(
                "CompareExperiments",
                {"experimentIds": self._ours, "limit": limit},
                right_pairs,
                limit,
                sdk=lambda: self._bench.sdk.compare(base, new, limit=limit),
            )

        times = await measure(comparisons, 11, {PHOENIX: their_repeats})
        workload = f"Compare two experiments, {limit:,} of {self._count:,} cases"
        tables.beside_phoenix(workload, times, goal)


async def _runs(bench: Bench, phoenix: Phoenix) -> None:
    count = bench.size(runs.ITEMS)
    ours = await datasets.filled_dataset(bench, count)
    _, theirs = await phoenix.import_json(list(data.items(count)))
    show = tables.rate_of(count, "items")

    def ways(model_url: str) -> Ways:
        their_run = partial(phoenix.run, theirs, model_url)
        return {PHOENIX: their_run, **runs.running(bench, ours, count, model_url)}

    with model_process(0) as model_url:
        times = await measure(ways(model_url), 3, {PHOENIX: 1})
    workload = f"Run {count:,} items with exact match, instant model, concurrency {CONCURRENCY}"
    tables.beside_phoenix(workload, times, 20, show)

    with model_process(MODEL_SECONDS) as model_url:
        times = await measure(ways(model_url), 2, {PHOENIX: 1})
        limited = await runs.over_rest(bench, ours, count, model_url, maxConcurrency=CONCURRENCY)
    ideal = count * MODEL_SECONDS / CONCURRENCY
    for workload, each in (
        ("The same with a 200 ms model", times),
        ("The same on a connection with a limit", {PHOENIX: times[PHOENIX], REST: limited}),
    ):
        goal = (f"{IDEAL_SHARE_MIN:.0%} of {show(ideal)}", ideal / each[REST] >= IDEAL_SHARE_MIN)
        tables.beside_phoenix(workload, each, goal, lambda s: f"{show(s)} ({ideal / s:.0%})")
