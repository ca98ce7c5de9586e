"""An experiment's own events: its rows and, if it is a run, its progress."""

from google.protobuf.message import Message

from evaltrail.api.v1.experiment_pb2 import Outcome, Row
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.store.projection import Change, Projection
from evaltrail.core.store.sql import Db
from evaltrail.core.wording import counted
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.erasure.projection import erase_rows
from evaltrail.experiment.rows.table import add_feedback, write_rows
from evaltrail.experiment.runs import projection as runs
from evaltrail.experiment.sql import SQL


async def apply(db: Db, change: Change) -> None:
    match change.event:
        case events.RowsWritten():
            await write_rows(db, change)
        case events.FeedbackAdded():
            await add_feedback(db, change)
        case events.RowsErased():
            await erase_rows(db, change)
        case events.GateDecided():
            pass  # The audit trail is its only table.
        case _:
            await runs.apply(db, change)


def describe(event: Message) -> str:
    match event:
        case events.RowsWritten(count=count):
            return f"Wrote {counted(count, 'row')}"
        case events.FeedbackAdded(count=count):
            return f"Gave feedback on {counted(count, 'row')}"
        case events.RowsErased(count=0):
            return "Erased what the run's error quoted"
        case events.RowsErased(count=count):
            return f"Erased {counted(count, 'row')}"
        case events.GateDecided(base_experiment_id=base_id):
            base = (
                f"against {base_id} at revision {event.base_revision}"
                if base_id
                else "with no base"
            )
            return f"Gate {spelled(Outcome, event.outcome)} at revision {event.revision}, {base}"
    return runs.describe(event)


EXPERIMENT = Projection(
    "experiment",
    apply,
    describe,
    SQL["forget_experiment"],
    with_maps={"rows.notes": Row, "rows.review": events.Review},
)
