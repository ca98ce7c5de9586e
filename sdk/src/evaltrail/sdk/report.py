"""Printing a summary in a terminal."""

import sys
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from evaltrail.sdk.wording import average_of, change_of, counted, in_words, number

_PIPED_WIDTH = 160
_VERDICT_STYLES = {"improved": "bold green", "regressed": "bold red", "inconclusive": "yellow"}


def printable(text: object) -> str:
    """Users' text, without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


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
