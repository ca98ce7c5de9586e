"""What makes a row valid, and what writing a known id does. No I/O."""

from collections.abc import Mapping, Sequence
from typing import Final

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.failures import has_failed
from evaltrail.core.ids import IdSeries
from evaltrail.core.limits import check_count, check_name, check_names, check_size

MEASURES_MAX = 200
# Larger ones would overflow when squared for a variance.
METRIC_MAX = 1e100
_FEEDBACK_ONLY: Final = ("source", "actor", "created_at", "own_value")
_OF_A_RESULT: Final = (
    "output",
    "error",
    "scores",
    "score_details",
    "context",
    "tool_calls",
    "reused_from",
)


def check_scores(scores: Mapping[str, float], names: set[str]) -> None:
    """`names` holds those already checked in this request, and gains the new ones."""
    for name in scores:
        if not 0 <= scores[name] <= 1:
            raise Invalid(f'the score "{name[:300]}" is {scores[name]:g}, but must be from 0 to 1')
        if name not in names:
            _check_new_name("scores", name, names)


def _check_new_name(field: str, name: str, names: set[str]) -> None:
    check_name(f"a name in {field}", name)
    names.add(name)
    if len(names) > MEASURES_MAX:
        raise Invalid(
            f"there are more names of scores and metrics than the limit of {MEASURES_MAX}"
        )


def _check_details(row: Row, names: set[str]) -> None:
    for name, detail in row.score_details.items():
        if name not in names:
            _check_new_name("scoreDetails", name, names)
        if (detail.error or detail.skipped) and name in row.scores:
            why = "an error" if detail.error else "a reason for skipping it"
            raise Invalid(f'the score "{name}" has both a value and {why}')


def check_row(row: Row, names: set[str]) -> None:
    # Only the fields that are set, which is the cheapest way through a message.
    for field, value in row.ListFields():
        match field.name:
            case "input" | "output" | "expected" | "error" | "metadata":
                jsontext.check(field.name, value)
            case "context" | "tool_calls":
                jsontext.check(field.camelcase_name, value)
            case "scores":
                check_scores(value, names)
            case "metrics":
                for name in value:
                    if not abs(value[name]) <= METRIC_MAX:
                        raise Invalid(f'the metric "{name[:300]}" is not a number within ±1e100')
                    if name not in names:
                        _check_new_name("metrics", name, names)
            case "score_details":
                _check_details(row, names)
            case "tags":
                check_names("tags", value.values)
            case "trace_id" | "span_id" | "dataset_item_id" if value:
                check_name(field.camelcase_name, value)


def prepare_writes(rows: Sequence[Row]) -> tuple[list[str], list[bytes]]:
    """Check each row, and give an id to those without one. Returns the ids and the records."""
    check_count("rows", len(rows))
    fresh, names = IdSeries(), set[str]()
    ids, records = [], []
    for index, row in enumerate(rows):
        given_id = row.id
        if not given_id:
            row.id = fresh[index]
        row.ClearField("comments")
        row.ClearField("reused_from")
        for detail in row.score_details.values() if row.score_details else ():
            for field in _FEEDBACK_ONLY:
                detail.ClearField(field)
        record = row.SerializeToString()
        try:
            check_size("the row", len(record))
            check_name("id", row.id)
            check_row(row, names)
        except Refusal as refusal:
            named = f' (id "{given_id[:300]}")' if given_id else ""
            raise refusal.at(f"rows[{index}]{named}") from None
        ids.append(given_id or row.id)
        records.append(record)
    return ids, records


def merge(row: Row, given: Row) -> None:
    """Change the fields given. A new result also clears what was said of the old one."""
    if given.output or has_failed(given):
        for field in _OF_A_RESULT:
            row.ClearField(field)
    for name in given.scores:
        row.score_details.pop(name, None)
    for name, detail in given.score_details.items():
        if detail.error or detail.skipped:
            row.scores.pop(name, None)
    if given.HasField("tags"):
        row.ClearField("tags")  # Merging would add to them.
    row.MergeFrom(given)


def output_of(row: Row) -> Row:
    """All that its model or agent gave."""
    return Row(
        output=row.output,
        context=row.context,
        tool_calls=row.tool_calls,
        metrics={name: value for name, value in row.metrics.items() if name != "judge_cost"},
        trace_id=row.trace_id or None,
        span_id=row.span_id or None,
        reused_from=row.reused_from or None,
    )
