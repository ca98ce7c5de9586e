"""Recording the end of a run."""

import contextlib

from google.protobuf.empty_pb2 import Empty

from evaltrail.core.errors import NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1.experiment_pb2 import RunFailure
from evaltrail.experiment.catalog.lookup import Listed
from evaltrail.experiment.runs.domain import Ending, failure, has_ended
from evaltrail.experiment.runs.reading import read_state


async def record_ending(turn: Turn, call: Call, run: Listed, ending: Ending) -> None:
    await turn.record(
        entry(call, ending.event, run.target), details=RunFailure(error=ending.error or "")
    )


async def fail_run(store: Store, call: Call, run: Listed, error: str) -> None:
    """Unless it has ended, or been erased."""

    async def fail(turn: Turn) -> Empty:
        if not has_ended((await read_state(turn.db, run.id)).status):
            await record_ending(turn, call, run, failure(error))
        return Empty()

    with contextlib.suppress(NotFound):
        await store.execute(call, run.entity, fail)
