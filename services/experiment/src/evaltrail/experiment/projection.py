"""An experiment's own events: its rows and, if it is a run, its progress."""

from google.protobuf.message import Message

from evaltrail.api.v1.experiment_pb2 import Outcome
from evaltrail.api.v1.run_pb2 import RUN_STATUS_RUNNING, RunStatus
from evaltrail.core.store.projection import Change, Projection, counted, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.rows.table import add_feedback, write_rows
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    id_ = change.entity_id
    match change.event:
        case events.RowsWritten():
            await write_rows(db, change)
        case events.ResultsRecorded(skipped_comparisons=skipped):
            await write_rows(db, change)
            if skipped:
                await db.execute(SQL["add_skipped_comparisons"], id_, skipped)
        case events.FeedbackAdded():
            await add_feedback(db, change)
        case events.GateDecided():
            pass  # The audit trail is its only table.
        case events.SliceClaimed(index=index, attempt=attempt):
            await db.execute(SQL["set_run_status"], id_, RUN_STATUS_RUNNING, None, None)
            await db.execute(SQL["claim_slice"], id_, index, attempt)
        case events.SliceFinished(index=index):
            await db.execute(SQL["finish_slice"], id_, index)
        case events.RunEnded(status=status):
            error = events.RunFailure.FromString(change.details).error or None
            await db.execute(SQL["set_run_status"], id_, status, error, change.time)
        case event:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.RowsWritten(count=count):
            return f"Wrote {counted(count, 'row')}"
        case events.FeedbackAdded(count=count):
            return f"Gave feedback on {counted(count, 'row')}"
        case events.GateDecided(base_experiment_id=base_id):
            outcome = Outcome.Name(event.outcome).removeprefix("OUTCOME_").lower()
            base = (
                f"against {base_id} at revision {event.base_revision}"
                if base_id
                else "with no base"
            )
            return f"Gate {outcome} at revision {event.revision}, {base}"
        case events.ResultsRecorded(count=count):
            return f"Recorded {counted(count, 'result')}"
        case events.SliceClaimed(index=index, attempt=attempt):
            return f"A worker began attempt {attempt} at slice {index}"
        case events.SliceFinished(index=index):
            return f"A worker finished slice {index}"
        case events.RunEnded(status=status):
            return f"The run ended as {RunStatus.Name(status).removeprefix('RUN_STATUS_').lower()}"
    raise unknown_event(event)


EXPERIMENT = Projection("experiment", apply, describe, SQL["forget_experiment"])
