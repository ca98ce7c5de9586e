"""Summaries and schedules in words, as the SDK, the command and the pages all say them."""

import math
from typing import Any

_DECIMALS_MAX = 6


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


def when(schedule: Any) -> str:
    if "every" in schedule:
        return "every " + " ".join(
            counted(n, unit[:-1]) for unit, n in schedule["every"].items() if n
        )
    at = schedule["at"]
    of_month = at["daysOfMonth"] and f"day {', '.join(map(str, at['daysOfMonth']))} of the month"
    days = " if that is ".join(filter(None, (", ".join(at["daysOfWeek"]), of_month)))
    return f"{', '.join(at['times'])} {at['timezone']}{f' on {days}' if days else ''}"
