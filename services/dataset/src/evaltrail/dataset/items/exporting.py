"""An item as a record of a file."""

from asyncpg import Record

from evaltrail.api.v1.dataset_pb2 import ITEM_STATUS_ARCHIVED
from evaltrail.core.jsontext import encode

COLUMNS = ("id", "input", "expectedOutput", "metadata", "tags")
# People's own files have columns named "status", which belong in the metadata.
STATUS_COLUMN = "evaltrail_status"
ARCHIVED = "archived"


def record_of(row: Record) -> dict[str, str]:
    record = {
        "id": encode(row["id"]),
        "input": row["input"],
        "expectedOutput": row["expected_output"],
        "metadata": row["metadata"],
        "tags": encode(row["tags"]) if row["tags"] else "",
    }
    if row["source_trace_id"]:
        record["sourceTraceId"] = encode(row["source_trace_id"])
    if row["source_span_id"]:
        record["sourceSpanId"] = encode(row["source_span_id"])
    if row["status"] == ITEM_STATUS_ARCHIVED:
        record[STATUS_COLUMN] = encode(ARCHIVED)
    return record
