"""Recording the end of a run."""

from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.events.v1.experiment_pb2 import RunFailure
from evaltrail.experiment.catalog.lookup import Listed
from evaltrail.experiment.runs.domain import Ending


async def record_ending(turn: Turn, call: Call, run: Listed, ending: Ending) -> None:
    await turn.record(
        entry(call, ending.event, run.target), details=RunFailure(error=ending.error or "")
    )
