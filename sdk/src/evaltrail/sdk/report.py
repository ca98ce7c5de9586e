"""A summary in words and as a table."""

import math
import sys
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

_PIPED_WIDTH = 160
_DECIMALS_MAX = 6
_VERDICT_STYLES = {"improved": "bold green", "regressed": "bold red", "inconclusive": "yellow"}


def printable(text: object) -> str:
    """Users' text, without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def number(value: float | None, *, is_score: bool, signed: bool = False) -> str:
    sign = "+" if signed else ""
    if value is None:
        return "-"
    if is_score:
        return f"{value * 100:{sign}.1f}" + ("" if signed else "%")
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:{sign},.{min(max(digits, 0), _DECIMALS_MAX)}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def average_of(measure: Any, *, is_score: bool) -> str:
    """An average never appears without the errors and skips that it leaves out."""
    left_out = [
        *([counted(measure["errors"], "error")] if measure["errors"] else []),
        *([f"{measure['skipped']:,} skipped"] if measure["skipped"] else []),
    ]
    return number(measure["average"], is_score=is_score) + "".join(f", {n}" for n in left_out)


def change_of(measure: Any, *, is_score: bool) -> str:
    def signed(value: float | None) -> str:
        return number(value, is_score=is_score, signed=True)

    interval = " to ".join(map(signed, measure["diffInterval"]))
    return signed(measure.get("pairedDiff")) + (f" ({interval})" if interval else "")


def in_words(score: Any) -> str:
    """The verdict on one score, with its evidence."""
    name, pairs = score["name"], score["pairs"]
    changed = score["changedCases"]
    note = (
        f" Left out, since the expected output or evaluator changed: {counted(changed, 'case')}."
        if changed
        else ""
    )
    if not pairs:
        return f"{name} cannot be compared:{note or ' no input has this score on both sides.'}"
    p_value = "p < 0.001" if score["pValue"] < 0.001 else f"p = {score['pValue']:.3f}"
    evidence = (
        f"of {counted(pairs, 'case')}, {score['improvements']:,} got better"
        f" and {score['regressions']:,} worse ({p_value})"
    )
    if score["verdict"] != "inconclusive":
        points = abs(score["pairedDiff"]) * 100
        return f"{name} {score['verdict']} by {points:.1f} points: {evidence}.{note}"
    if detectable := score.get("detectableDiff"):
        note = f" These cases could show a change of about {detectable * 100:.1f} points.{note}"
    return f"{name} is inconclusive: {evidence}.{note}"


def show(renderable: RenderableType) -> None:
    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(renderable)


def print_summary(summary: Any, name: str, base_name: str | None = None) -> None:
    has_base = base_name is not None
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    headers = (
        ["", base_name, name, "Change (95% interval)", "Verdict"]
        if has_base
        else ["", name, "95% interval", "Rows"]
    )
    for index, header in enumerate(headers):
        table.add_column(
            Text(printable(header)), justify="right" if index else "left", overflow="fold"
        )
    for kind in ("scores", "metrics"):
        for measure in summary[kind]:
            table.add_row(*_cells(measure, is_score=kind == "scores", has_base=has_base))
    verdicts = [
        Text(printable(in_words(score)), _VERDICT_STYLES[score["verdict"]])
        for score in (summary["scores"] if has_base else ())
    ]
    if has_base and summary["missingScores"]:
        missing = f"Only the base has: {', '.join(summary['missingScores'])}"
        verdicts.append(Text(printable(missing), _VERDICT_STYLES["inconclusive"]))
    tally = f"{counted(summary['rowCount'], 'row')}, {counted(summary['errorCount'], 'error')}"
    stops = [
        Text(printable(f"{whose} {summary[field]}"), _VERDICT_STYLES["inconclusive"])
        for whose, field in ((name, "stopReason"), (base_name, "baseStopReason"))
        if whose is not None and field in summary
    ]
    show(Group(*verdicts, table, Text(f"{printable(name)}: {tally}"), *stops))


def _cells(measure: Any, *, is_score: bool, has_base: bool) -> list[Text]:
    name = Text(printable(measure["name"]), "bold" if is_score else "")
    average = Text(average_of(measure, is_score=is_score))
    if not has_base:
        interval = " to ".join(number(end, is_score=is_score) for end in measure["interval"])
        return [name, average, Text(interval or "-"), Text(f"{measure['count']:,}")]
    return [
        name,
        Text(number(measure.get("baseAverage"), is_score=is_score)),
        average,
        Text(change_of(measure, is_score=is_score)),
        # Timings drift between two runs for reasons that no test on their rows can see.
        Text(measure["verdict"] if is_score else "", _VERDICT_STYLES[measure["verdict"]]),
    ]
