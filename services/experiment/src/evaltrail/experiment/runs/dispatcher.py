"""Keeps every unfinished slice on the queue, and fails the runs that cannot go on."""

from google.protobuf.empty_pb2 import Empty
from nats.js.errors import NoStreamResponseError

from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN
from evaltrail.api.v1.work_pb2 import Slice
from evaltrail.core.errors import Damaged
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.core.telemetry import log
from evaltrail.experiment.catalog.lookup import Listed
from evaltrail.experiment.connections.projection import CONNECTIONS
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.runs.reading import read_state
from evaltrail.experiment.runs.work_service import record_failure
from evaltrail.experiment.sql import SQL

INTERVAL_SECONDS = 2


class Dispatcher:
    def __init__(self, store: Store, queue: WorkQueue, call: Call) -> None:
        self._store = store
        self._queue = queue
        self._call = call

    async def step(self) -> None:
        for run in await self._store.fetch(SQL["list_unfinished_runs"]):
            listed = Listed(run["id"], run["project_id"], SOURCE_RUN)
            try:
                self._store.require_whole(*listed.entity)
                self._store.require_whole(CONNECTIONS.kind, listed.project_id)
                if run["deleted_at"] or not run["has_connection"]:
                    gone = "it" if run["deleted_at"] else "its connection"
                    await self._fail(listed, f"{gone} has been deleted")
                    continue
                for index in set(range(run["slice_count"])).difference(run["finished"]):
                    await self._queue.offer(Slice(run_id=listed.id, index=index))
            except Damaged as damage:
                log.debug("a run is halted", run=listed.id, error=str(damage))
            except NoStreamResponseError:
                await self._queue.create()
                raise

    async def _fail(self, run: Listed, error: str) -> None:
        async def fail(turn: Turn) -> Empty:
            if not (await read_state(turn.db, run.id)).has_ended:
                await record_failure(turn, self._call, run, error)
            return Empty()

        await self._store.execute(self._call, run.entity, fail)
