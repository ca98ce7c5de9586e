"""Rows, and what is learnt from them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from bench import rows, varied
from bench.context import Bench, listed
from bench.features.common import RECORDS_IN, SHOWN, Features, count_of, exporting
from bench.timing import Ways


async def experiments(bench: Bench, count: int) -> Features:
    base = await rows.filled_experiment(bench, varied.rows(count, 0))
    written = list(varied.rows(count, 1))
    new = await rows.filled_experiment(bench, written, baseExperimentId=base)
    named, page, sdk = {"experimentId": new}, f"/experiments/{new}", bench.sdk
    cases, scored = count // varied.REPETITIONS, [row for row in written if "scores" in row]
    reviews: list[Any] = [
        {"id": row["id"], "scores": {"reviewed": row["scores"]["passed"]}} for row in scored[:SHOWN]
    ]

    def after_feedback(ways: Ways) -> Callable[[], Awaitable[Ways]]:
        """So that nothing is answered from memory."""

        async def fresh() -> Ways:
            await bench.call("AddFeedback", **named, feedback=reviews)
            return ways

        return fresh

    yield (
        "Add feedback",
        bench.ways(
            "AddFeedback",
            named | {"feedback": reviews},
            partial(listed, plural="missing"),
            [],
            sdk=lambda: sdk.add_feedback(new, reviews),
        ),
    )
    for format_ in RECORDS_IN:
        yield f"Export, {format_}", exporting(bench, "ExportRows", new, format_, count)
    yield (
        "Search",
        bench.ways(
            "ListRows",
            named | {"q": varied.NEEDLE},
            count_of("rows"),
            varied.REPETITIONS,
            sdk=lambda: sdk.rows(new, q=varied.NEEDLE),
            command=("experiment", "rows", new, "--search", varied.NEEDLE),
            page=(f"{page}?q={varied.NEEDLE}", f"row-{cases // 2}-0"),
        ),
    )
    worst = [row["id"] for row in sorted(scored, key=lambda row: row["scores"]["style"])[:SHOWN]]
    flips = sum(
        one["scores"]["passed"] != other["scores"]["passed"]
        for one, other in zip(scored[::2], scored[1::2], strict=True)
    )
    for name, ways in {
        "A page sorted by a score": bench.ways(
            "ListRows",
            named | {"sort": "style", "limit": SHOWN},
            lambda reply: [row["id"] for row in reply["rows"]],
            worst,
            command=("experiment", "rows", new, "--sort", "style", "--limit", SHOWN),
            page=(f"{page}?sort=style", worst[0]),
        ),
        "A paired summary": bench.ways(
            "GetSummary",
            named,
            lambda summary: (summary["scores"][0]["count"], summary["scores"][0]["verdict"]),
            (len(scored), "improved"),
            sdk=lambda: sdk.summary(new),
            command=("experiment", "summary", new),
            page=(page, "passed"),
        ),
        "Improved cases": bench.ways(
            "CompareExperiments",
            {"experimentIds": [base, new], "filter": "improved", "limit": SHOWN},
            lambda reply: len(reply.get("rows") or reply["cases"]),
            SHOWN,
            sdk=lambda: sdk.compare(base, new, filter="improved", limit=SHOWN),
            command=("compare", base, new, "--show", "improved", "--limit", SHOWN),
            page=(f"/compare?id={base}&id={new}&filter=improved", "passed"),
        ),
        "A breakdown": bench.ways(
            "GetBreakdown",
            named | {"by": "metadata.topic"},
            count_of("groups"),
            varied.TOPICS,
            command=("experiment", "breakdown", new, "--by", "metadata.topic"),
        ),
        "Flips": bench.ways(
            "ListFlips",
            named | {"score": "passed"},
            lambda reply: reply["total"],
            flips,
            command=("experiment", "flips", new, "--score", "passed"),
        ),
        "Agreement": bench.ways(
            "GetAgreement",
            named | {"score": "passed", "against": "reviewed"},
            lambda reply: (reply["count"], reply["agreement"]),
            (SHOWN, 1),
            command=("experiment", "agreement", new, "passed", "--against", "reviewed"),
        ),
        "The gate": bench.ways(
            "Gate",
            named | {"baseExperimentId": base},
            lambda reply: reply["outcome"],
            "passed",
            sdk=lambda: sdk.gate(new, base=base),
            command=("gate", new, "--base", base),
        ),
    }.items():
        yield f"{name}, after a write", after_feedback(ways)
