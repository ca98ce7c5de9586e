"""Reading runs from the tables."""

from asyncpg import Record

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.core.store.sql import Db
from evaltrail.core.times import timestamp
from evaltrail.experiment.runs.domain import RunState
from evaltrail.experiment.sql import SQL


def run_of(row: Record) -> api.Run:
    successes = row["row_count"] - row["error_count"]
    run = api.Run(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        number=row["number"],
        status=row["status"] or api.RUN_STATUS_PENDING,
        progress=api.RunProgress(
            total=row["item_count"],
            generated=successes,
            evaluated=successes,  # An output is scored before it is recorded.
            failed=row["error_count"],
            skipped_comparisons=row["skipped_comparisons"],
        ),
        error=row["error"],
        dataset_id=row["dataset_id"],
        dataset_version=row["dataset_version"],
        connection_id=row["connection_id"],
        created_at=timestamp(row["created_at"]),
        ended_at=timestamp(row["ended_at"]) if row["ended_at"] else None,
    )
    run.MergeFromString(row["details"])
    return run


async def read_run(db: Db, run_id: str) -> api.Run:
    (row,) = await db.fetch(SQL["list_runs"], run_id, None, "", "", None, None, 1)
    return run_of(row)


async def read_state(db: Db, run_id: str) -> RunState:
    ((slice_count, status, slices),) = await db.fetch(SQL["read_run_state"], run_id)
    return RunState(
        slice_count,
        status or api.RUN_STATUS_PENDING,
        attempts={index: attempt for index, attempt, _ in slices},
        finished={index for index, _, finished in slices if finished},
    )
