"""Rows into and out of the `rows` table."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import msgspec
from asyncpg import Record

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.store.sql import Db, insert
from evaltrail.experiment.rows.domain import merge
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
)
_decode_numbers = msgspec.json.Decoder(dict[str, float]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def fields_of(row: Record) -> dict[str, Any]:
    """The arguments that make this record a Row."""
    return {
        "id": row[0],
        "input": row[1],
        "output": row[2],
        "expected": row[3],
        "error": row[4],
        "scores": _decode_numbers(row[5]),
        "metrics": _decode_numbers(row[6]),
        "metadata": row[7],
        "tags": {"values": row[8]} if row[8] else None,
        "trace_id": row[9],
        "span_id": row[10],
        "dataset_item_id": row[11],
    }


def _numbers(numbers: Mapping[str, float]) -> str:
    return _encode_sorted({name: numbers[name] for name in numbers}).decode() if numbers else "{}"


def _values(experiment_id: str, position: int, row: Row) -> tuple[Any, ...]:
    input_, expected, error = row.input, row.expected, row.error
    return (
        position,
        # A row without an input is a case of its own, which pairs by its id.
        jsontext.value_key(input_ or jsontext.encode({"": row.id})),
        jsontext.value_key(expected) if jsontext.is_given(expected) else 0,
        jsontext.is_given(error),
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
    )


async def write_rows(db: Db, experiment_id: str, batches: AsyncIterator[Sequence[bytes]]) -> None:
    async for records in batches:
        given = list(map(Row.FromString, records))
        ids = [row.id for row in given]
        taken = await db.fetch(SQL["take_rows"], experiment_id, ids)
        rows = {old["id"]: Row(**fields_of(old)) for old in taken}
        for id_, row in zip(ids, given, strict=True):
            if id_ in rows:
                merge(rows[id_], row)
            else:
                rows[id_] = row
        added = len(rows) - len(taken)
        failed = sum(jsontext.is_given(row.error) for row in rows.values() if row.error)
        failed -= sum(old["failed"] for old in taken)
        last = await db.fetchval(SQL["add_to_tally"], experiment_id, added, failed)
        positions = [*(old["position"] for old in taken), *range(last - added + 1, last + 1)]
        values = [
            _values(experiment_id, position, row)
            for position, row in zip(positions, rows.values(), strict=True)
        ]
        await insert(db, "rows", _COLUMNS, values)
