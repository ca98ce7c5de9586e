"""Wires the scheduler service together."""

from datetime import UTC, datetime
from functools import partial

from evaltrail.api.v1 import scheduler_pb2
from evaltrail.core.chores import Chore
from evaltrail.core.outbound import open_session
from evaltrail.core.poller import Poller
from evaltrail.core.process import Process
from evaltrail.scheduler.alerts import Alerts
from evaltrail.scheduler.concluding import Concluder
from evaltrail.scheduler.editing import Editing
from evaltrail.scheduler.firing import Clock, Firings
from evaltrail.scheduler.metrics import Metrics
from evaltrail.scheduler.projection import SCHEDULE
from evaltrail.scheduler.resealing import SealedWebhooks
from evaltrail.scheduler.service import SchedulerService
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import Schedules
from evaltrail.scheduler.stories import STORIES
from evaltrail.scheduler.webhooks import Vault

TICK_SECONDS = 0.5
FIRINGS_AT_ONCE = 4
ALERTS_AT_ONCE = 64

now = partial(datetime.now, UTC)

PROJECTIONS = [SCHEDULE]


async def assemble(process: Process, clock: Clock = now) -> None:
    """`clock` is the one that schedules go by."""
    settings, peers = process.settings, process.peers
    store = await process.open_store(PROJECTIONS, [str(__package__)], stories=STORIES)
    schedules, vault = Schedules(store, process.own_call), Vault(process.keyring.secrets)
    process.resealing.keepers.append(SealedWebhooks(store, process.own_call))
    firings = Firings(schedules, peers, Concluder(schedules, peers, settings.public_url), clock)
    alerts = Alerts(schedules, vault, await process.closing.enter_async_context(open_session()))
    advancing = Chore(
        "open firings",
        lambda: store.fetch(SQL["list_open_firings"]),
        *(firings.advance, TICK_SECONDS, FIRINGS_AT_ONCE),
    )

    async def fire(schedule_id: str) -> None:
        await firings.fire_if_due(schedule_id)
        advancing.hurry()

    for work in (
        advancing,
        Chore(
            "due schedules",
            lambda: store.fetch(SQL["list_due_schedules"], clock()),
            *(fire, TICK_SECONDS, FIRINGS_AT_ONCE),
        ),
        Chore(
            "alerts",
            lambda: store.fetch(SQL["list_due_alerts"], now()),
            *(alerts.send, TICK_SECONDS, ALERTS_AT_ONCE),
        ),
        Poller("the metrics", Metrics(store).refresh, TICK_SECONDS),
    ):
        process.in_background(work.run())
    process.server.add(
        scheduler_pb2,
        "SchedulerService",
        Editing(store, peers, vault, clock),
        SchedulerService(store, firings, clock),
    )
