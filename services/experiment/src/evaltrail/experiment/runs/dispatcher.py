"""Keeps every unfinished slice on the queue, and notices when no worker is there to take it."""

from nats.js.errors import NoStreamResponseError
from prometheus_client import Gauge

from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN
from evaltrail.api.v1.work_pb2 import Slice
from evaltrail.core.errors import Damaged
from evaltrail.core.poller import Poller
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.core.telemetry import log
from evaltrail.experiment.catalog.lookup import Listed
from evaltrail.experiment.runs.ending import fail_run
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.sql import SQL

INTERVAL_SECONDS = 2

UNFINISHED = Gauge("evaltrail_unfinished_runs", "Runs that are pending or running")
STRANDED = Gauge("evaltrail_stranded_runs", "Unfinished runs, while no worker is alive")


class Dispatcher(Poller):
    def __init__(self, store: Store, queue: WorkQueue, call: Call) -> None:
        super().__init__("the work queue", self._dispatch, INTERVAL_SECONDS)
        self._store = store
        self._queue = queue
        self._call = call
        self.has_workers = True

    async def _dispatch(self) -> None:
        runs = await self._store.fetch(SQL["list_unfinished_runs"])
        for run in runs:
            listed = Listed(run["id"], run["project_id"], SOURCE_RUN)
            try:
                self._store.require_whole(*listed.entity)
                if run["deleted_at"]:
                    await fail_run(self._store, self._call, listed, "it has been deleted")
                    continue
                for index in set(range(run["slice_count"])).difference(run["finished"]):
                    await self._queue.offer(Slice(run_id=listed.id, index=index))
            except Damaged as damage:
                log.debug("a run is halted", run=listed.id, error=str(damage))
            except NoStreamResponseError:
                await self._queue.create()
                raise
        self.has_workers = not runs or await self._queue.has_workers()
        UNFINISHED.set(len(runs))
        STRANDED.set(0 if self.has_workers else len(runs))
