"""Rows into and out of the `rows` table."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from asyncpg import Record

from evaltrail.api.v1.experiment_pb2 import Feedback, Row
from evaltrail.core import jsontext
from evaltrail.core.failures import has_failed
from evaltrail.core.store.projection import Change
from evaltrail.core.store.sql import Db, insert
from evaltrail.core.times import timestamp
from evaltrail.events.v1.experiment_pb2 import Review
from evaltrail.experiment.rows.domain import merge
from evaltrail.experiment.rows.feedback import apply_review, as_row, lay_over, undo_review
from evaltrail.experiment.sql import SQL

_COLUMNS = (
    "position",
    "input_key",
    "expected_key",
    "failed",
    "experiment_id",
    "id",
    "scores",
    "metrics",
    "dataset_item_id",
    "input",
    "output",
    "expected",
    "error",
    "metadata",
    "tags",
    "trace_id",
    "span_id",
    "failed_scores",
    "notes",
    "review",
)
decode_numbers = msgspec.json.Decoder(dict[str, float]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def row_of(record: Record, make: Callable[..., Row] = Row) -> Row:
    row = make(
        id=record[0],
        input=record[1],
        output=record[2],
        expected=record[3],
        error=record[4],
        metadata=record[7],
        trace_id=record[9],
        span_id=record[10],
        dataset_item_id=record[11],
    )
    # Several times faster than passing the maps to the constructor, which loops in Python.
    for text, field in ((record[5], row.scores), (record[6], row.metrics)):
        if text != "{}":
            for name, number in decode_numbers(text).items():
                field[name] = number
    if record[8]:
        row.tags.values.extend(record[8])
    if record[12]:
        row.MergeFromString(record[12])
    return row


def own_row_of(record: Record) -> Row:
    """As it was written, without its feedback."""
    row = row_of(record)
    if record["review"]:
        undo_review(row, Review.FromString(record["review"]))
    return row


def _numbers(numbers: Mapping[str, float]) -> str:
    return _encode_sorted({name: numbers[name] for name in numbers}).decode() if numbers else "{}"


def _values(experiment_id: str, position: int, row: Row, feedback: Row | None) -> tuple[Any, ...]:
    review = notes = failed_scores = None
    if feedback is not None:
        review = apply_review(row, feedback).SerializeToString()
    if row.score_details or review or row.context or row.tool_calls or row.reused_from:
        notes = Row(
            score_details=row.score_details,
            comments=row.comments,
            context=row.context,
            tool_calls=row.tool_calls,
            reused_from=row.reused_from or None,
        ).SerializeToString()
        failed_scores = (
            sorted(name for name, each in row.score_details.items() if each.error) or None
        )
    input_, expected, error = row.input, row.expected, row.error
    return (
        position,
        # A row without an input is a case of its own, which pairs by its id.
        jsontext.value_key(input_ or jsontext.encode({"": row.id})),
        jsontext.value_key(expected) if jsontext.is_given(expected) else 0,
        bool(error) and has_failed(row),
        experiment_id,
        row.id,
        _numbers(row.scores),
        _numbers(row.metrics),
        row.dataset_item_id or None,
        input_,
        row.output,
        expected,
        error,
        row.metadata,
        list(row.tags.values) if row.HasField("tags") else None,
        row.trace_id or None,
        row.span_id or None,
        failed_scores,
        notes,
        review,
    )


class _Rewrite:
    """Some rows of an experiment, taken out of the table to be changed and put back."""

    def __init__(self, taken: list[Record]) -> None:
        self._taken = taken
        # Their own values, and apart from those, their feedback.
        self.rows = {record["id"]: own_row_of(record) for record in taken}
        self.feedback = {
            record["id"]: Review.FromString(record["review"]).given
            for record in taken
            if record["review"]
        }

    async def put_back(self, db: Db, change: Change) -> list[int]:
        """Returns the rows' positions."""
        added = len(self.rows) - len(self._taken)
        failed = sum(has_failed(row) for row in self.rows.values() if row.error)
        failed -= sum(record["failed"] for record in self._taken)
        last = await db.fetchval(
            SQL["add_to_tally"], change.entity_id, added, failed, change.revision
        )
        positions = [
            *(each["position"] for each in self._taken),
            *range(last - added + 1, last + 1),
        ]
        values = (
            _values(change.entity_id, position, row, self.feedback.get(id_))
            for position, (id_, row) in zip(positions, self.rows.items(), strict=True)
        )
        await insert(db, "rows", _COLUMNS, values, len(positions))
        return positions


async def write_rows(db: Db, change: Change) -> dict[str, int]:
    """Returns each row's position, by its id."""
    positions: dict[str, int] = {}
    async for records in change.large_batches():
        given = list(map(Row.FromString, records))
        ids = [row.id for row in given]
        rewrite = _Rewrite(await db.fetch(SQL["take_rows"], change.entity_id, ids))
        for id_, row in zip(ids, given, strict=True):
            if id_ in rewrite.rows:
                merge(rewrite.rows[id_], row)
            else:
                rewrite.rows[id_] = row
        positions.update(zip(rewrite.rows, await rewrite.put_back(db, change), strict=True))
    return positions


async def add_feedback(db: Db, change: Change) -> None:
    async for records in change.batches:
        given = list(map(Feedback.FromString, records))
        rewrite = _Rewrite(
            await db.fetch(SQL["take_rows"], change.entity_id, [f.id for f in given])
        )
        for feedback in given:
            so_far = rewrite.feedback.setdefault(feedback.id, Row())
            lay_over(so_far, as_row(feedback, change.actor, timestamp(change.time)))
        await rewrite.put_back(db, change)
