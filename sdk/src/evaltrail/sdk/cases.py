"""What `evaluate` runs on: a dataset's items, or the user's own dicts."""

from collections.abc import Iterable, Mapping
from typing import Any

from evaltrail.sdk.transport import encode
from evaltrail.sdk.types import Row

_FIELDS = {
    "id": "datasetItemId",
    "input": "input",
    "expected": "expected",
    "expected_output": "expected",
    "expectedOutput": "expected",
    "metadata": "metadata",
    "tags": "tags",
}
# A dataset's items have these too.
_IGNORED = {"status", "createdAt", "updatedAt", "sourceTraceId", "sourceSpanId"}


def rows_for(data: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Checked before any task runs, since a mistake found later would have cost model calls."""
    rows: list[Any] = []
    for index, case in enumerate(data):
        if not isinstance(case, Mapping) or "input" not in case:
            raise ValueError(f'data[{index}] must be a dict with an "input"')
        if unknown := case.keys() - _FIELDS.keys() - _IGNORED:
            raise ValueError(
                f"data[{index}] has {sorted(unknown)}; use input, expected, metadata, tags and id"
            )
        row = {_FIELDS[name]: value for name, value in case.items() if name in _FIELDS}
        if row.get("datasetItemId") is not None:
            row["datasetItemId"] = str(row["datasetItemId"])
        if isinstance(row.get("tags"), str):
            row["tags"] = [row["tags"]]
        try:
            encode(row)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"data[{index}]: {error}") from None
        rows.append(row)
    if not rows:
        raise ValueError("there are no cases to evaluate")
    return rows
