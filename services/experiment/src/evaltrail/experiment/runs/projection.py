"""A run's events in, its state and its pending work out."""

from google.protobuf.message import Message

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.store.projection import Change, unknown_event
from evaltrail.core.store.sql import Db, insert
from evaltrail.core.wording import counted
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.rows.table import write_rows
from evaltrail.experiment.sql import SQL

_STOPS = {
    api.STOP_CAUSE_VERDICT: " early, with a verdict",
    api.STOP_CAUSE_COST: " early, at its maxCost",
}


async def apply(db: Db, change: Change) -> None:
    id_ = change.entity_id
    match event := change.event:
        case events.SliceClaimed(index=index, attempt=attempt):
            await db.execute(SQL["set_run_running"], id_, api.RUN_STATUS_RUNNING)
            await db.execute(SQL["claim_slice"], id_, index, attempt)
        case events.ResultsRecorded():
            await _record_results(db, change, event)
        case events.SliceFinished(index=index):
            await db.execute(SQL["finish_slice"], id_, index)
        case events.RunEnded(status=status, stop_cause=cause):
            error = events.RunFailure.FromString(change.details).error or None
            await db.execute(SQL["end_run"], id_, status, error, cause, change.time)
        case events.RunRetried() | events.RunRescored():
            max_cost = event.max_cost if event.HasField("max_cost") else None
            rescored, skipped, awaiting = None, None, SQL["await_failed_work"]
            if isinstance(event, events.RunRescored):
                rescored, skipped = change.details, event.skipped_comparisons
                awaiting = SQL["await_scores"]
            base_id = api.Run.FromString(change.details).base_experiment_id or None
            await db.execute(
                SQL["reopen_run"],
                id_,
                api.RUN_STATUS_PENDING,
                max_cost,
                rescored,
                skipped,
                base_id,
                list(event.scores),
            )
            await db.execute(awaiting, id_, event.slice_count, list(event.scores))
        case _:
            raise unknown_event(event)


async def _record_results(db: Db, change: Change, event: events.ResultsRecorded) -> None:
    id_, positions = change.entity_id, await write_rows(db, change)
    await db.execute(
        SQL["note_results"],
        *(id_, event.index, event.batch, list(positions.values())),
        *(event.skipped_comparisons, event.cost, event.reused_outputs),
    )
    if awaited := events.AwaitedScores.FromString(change.details).names:
        pending = ((id_, positions[row], event.index, list(awaited[row].values)) for row in awaited)
        columns = ("run_id", "position", "slice", "names")
        await insert(db, "pending_rows", columns, pending, len(awaited))


def describe(event: Message) -> str:
    match event:
        case events.SliceClaimed(index=index, attempt=attempt):
            return f"A worker began attempt {attempt} at slice {index}"
        case events.ResultsRecorded(count=count):
            return f"Recorded {counted(count, 'result')}"
        case events.SliceFinished(index=index):
            return f"A worker finished slice {index}"
        case events.RunEnded(status=status, stop_cause=cause):
            return f"The run ended as {spelled(api.RunStatus, status)}{_STOPS.get(cause, '')}"
        case events.RunRetried():
            return "Retried the run's failed and missing work"
        case events.RunRescored(scores=scores):
            return f"Rescored the run with {', '.join(scores)}"
    raise unknown_event(event)
