"""A row as a record of a file."""

from asyncpg import Record
from google.protobuf.json_format import MessageToDict

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core.jsontext import encode
from evaltrail.experiment.rows.table import decode_numbers

COLUMNS = ("id", "input", "output", "expected", "error", "metadata", "tags")
_LINKS = {"traceId": "trace_id", "spanId": "span_id", "datasetItemId": "dataset_item_id"}


def record_of(row: Record, *, is_flat: bool) -> dict[str, str | float]:
    """A flat record has a column for each score, reason and metric."""
    record: dict[str, str | float] = {
        "id": encode(row["id"]),
        **{name: row[name] for name in ("input", "output", "expected", "error", "metadata")},
        "tags": encode(row["tags"]) if row["tags"] else "",
    }
    notes = MessageToDict(Row.FromString(row["notes"])) if row["notes"] else {}
    record |= {name: notes[name] for name in ("context", "toolCalls") if name in notes}
    details = dict(sorted(notes.get("scoreDetails", {}).items()))
    for kind in ("scores", "metrics"):
        if is_flat:
            record |= {f"{kind}.{name}": n for name, n in decode_numbers(row[kind]).items()}
        else:
            record[kind] = row[kind]
    if is_flat:
        record |= {
            f"reasons.{name}": encode(d["reason"]) for name, d in details.items() if "reason" in d
        }
    if details:
        record["scoreDetails"] = encode(details)
    record |= {name: encode(notes[name]) for name in ("comments", "reusedFrom") if name in notes}
    return record | {name: encode(row[column]) for name, column in _LINKS.items() if row[column]}
