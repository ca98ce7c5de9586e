"""The schedules' states, as Prometheus metrics. They come from the tables, so replicas agree."""

from datetime import UTC, datetime

from prometheus_client import Gauge

from evaltrail.api.v1.scheduler_pb2 import Trouble
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.store.store import Store
from evaltrail.scheduler.sql import SQL

TROUBLE = Gauge(
    "evaltrail_schedule_trouble",
    "1 for each trouble of an enabled schedule's last firing",
    ["project_id", "schedule_id", "schedule", "trouble"],
)
DELAY = Gauge("evaltrail_schedule_delay_seconds", "How long the oldest due run has waited to start")
PENDING = Gauge("evaltrail_alerts_pending", "Alerts that have yet to be delivered")


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shown: set[tuple[str, ...]] = set()

    async def refresh(self) -> None:
        found = await self._store.fetch(SQL["list_troubles"])
        current = {(*names, spelled(Trouble, trouble)) for *names, trouble in found}
        for labels in self._shown - current:
            TROUBLE.remove(*labels)
        for labels in current:
            TROUBLE.labels(*labels).set(1)
        self._shown = current
        ((*waiting_since, pending),) = await self._store.fetch(SQL["read_backlog"])
        now = datetime.now(UTC)
        DELAY.set((now - min([now, *filter(None, waiting_since)])).total_seconds())
        PENDING.set(pending)
