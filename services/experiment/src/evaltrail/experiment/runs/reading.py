"""Reading runs from the tables."""

from asyncpg import Record

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.core.store.sql import Db
from evaltrail.core.times import timestamp
from evaltrail.experiment.runs.domain import Ending, RunState, SliceState, has_every_row
from evaltrail.experiment.sql import SQL


def run_of(row: Record) -> api.Run:
    run = api.Run(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        number=row["number"],
        status=row["status"] or api.RUN_STATUS_PENDING,
        dataset_id=row["dataset_id"],
        dataset_version=row["dataset_version"],
        connection_id=row["connection_id"],
        base_experiment_id=row["base_experiment_id"],
        schedule_id=row["schedule_id"],
        repetitions=1,
        cost=row["cost"],
        reused_outputs=row["reused_outputs"],
        created_at=timestamp(row["created_at"]),
    )
    run.MergeFromString(row["details"])
    if row["rescored"]:
        run.ClearField("evaluators")
        run.MergeFromString(row["rescored"])
    if row["max_cost"] is not None:
        run.max_cost = row["max_cost"]
    total, outputs = row["item_count"] * run.repetitions, row["row_count"] - row["error_count"]
    state = api.Run(
        progress=api.RunProgress(
            total=total,
            generated=outputs,
            evaluated=outputs - row["unscored"],
            failed=row["error_count"],
            skipped_comparisons=row["skipped_comparisons"],
            erased=row["erased_count"] or None,
        )
    )
    is_whole = has_every_row(state)
    cause = row["made_cause"] if row["rescoring"] and not is_whole else None
    if cause := cause or (row["ended_at"] and row["stop_cause"]):
        state.stop_cause, state.stop_reason = cause, _stop_reason(run, cause, state.progress)
    if row["ended_at"]:
        state.MergeFrom(api.Run(ended_at=timestamp(row["ended_at"]), error=row["error"]))
    elif run.status == api.RUN_STATUS_RUNNING:
        has_outputs = row["rescoring"] or (is_whole and not row["to_redo"])
        state.phase = api.RUN_PHASE_EVALUATING if has_outputs else api.RUN_PHASE_GENERATING
    run.MergeFrom(state)
    return run


def _stop_reason(run: api.Run, cause: int, progress: api.RunProgress) -> str:
    made = progress.generated + progress.failed
    rows = made if made < progress.total else progress.evaluated + progress.failed
    done = f"stopped after {rows:,} of {progress.total:,} rows"
    if cause == api.STOP_CAUSE_COST:
        return f"{done}, since another could have gone over its maxCost of ${run.max_cost:g}"
    return f'{done}, since the verdict on "{run.stop_early.score}" was settled'


async def read_runs(db: Db, ids: list[str]) -> list[api.Run]:
    """Newest first. An id that is not a run's is left out."""
    return list(map(run_of, await db.fetch(SQL["read_runs"], ids)))


async def read_run(db: Db, run_id: str) -> api.Run:
    (run,) = await read_runs(db, [run_id])
    return run


async def read_state(db: Db, run_id: str) -> RunState:
    ((slice_count, status, rescoring, *made, slices),) = await db.fetch(
        SQL["read_run_state"], run_id
    )
    return RunState(
        slice_count,
        status or api.RUN_STATUS_PENDING,
        {index: SliceState(*rest) for index, *rest in slices},
        Ending(*made) if rescoring else None,
        rescoring or (),
    )
