"""What counts as a failed row, wherever one is counted or shown."""

from evaltrail.api.v1.experiment_pb2 import Row


def has_failed(row: Row) -> bool:
    """Many clients send false or "" for no error. But an exception's text can be empty too."""
    error = row.error.strip()
    return error not in ("", "null", "false") and not (error == '""' and row.output)
