"""Schedules and firings as they are stored, and the way to change one."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from asyncpg import Record
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import NotFound
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp, timestamp_if
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.scheduler.projection import SCHEDULE
from evaltrail.scheduler.sql import SQL


def details_of(row: Record) -> events.ScheduleDetails:
    return events.ScheduleDetails.FromString(row["details"])


def schedule_of(row: Record) -> api.Schedule:
    details = details_of(row)
    schedule = api.Schedule(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        enabled=row["next_run_at"] is not None,
        has_webhook=bool(details.sealed_webhook),
        baseline_experiment_id=row["baseline_experiment_id"],
        next_run_at=timestamp_if(row["next_run_at"]),
        last_run_at=timestamp_if(row["last_run_at"]),
        last_run_id=row["last_run_id"],
        last_error=row["last_error"],
        troubles=row["troubles"],
        created_at=timestamp(row["created_at"]),
    )
    schedule.MergeFrom(details.settings)
    return schedule


def firing_of(row: Record) -> api.Firing:
    firing = api.Firing(
        number=row["number"],
        due_at=timestamp_if(row["due_at"]),
        fired_at=timestamp(row["fired_at"]),
        missed_count=row["missed_count"],
        missed_times=map(timestamp, row["missed_times"]),
        run_id=row["run_id"],
        ended_at=timestamp_if(row["ended_at"]),
    )
    conclusion = events.Conclusion.FromString(row["conclusion"])
    firing.MergeFrom(conclusion.firing)
    if conclusion.alert:
        done = api.ALERT_STATUS_ABANDONED if row["alert_error"] else api.ALERT_STATUS_DELIVERED
        status = api.ALERT_STATUS_PENDING if row["alert_due_at"] else done
        firing.alert.CopyFrom(
            api.Alert(status=status, attempts=row["alert_attempts"], error=row["alert_error"])
        )
    return firing


def entity_of(schedule_id: str) -> Entity:
    return Entity(SCHEDULE.kind, schedule_id)


async def find(db: Db, call: Call, schedule_id: str) -> Record:
    row = await db.fetchrow(SQL["find_schedule"], schedule_id)
    if row is None or not call.caller.sees(row["project_id"]):
        raise NotFound.of(SCHEDULE.kind, schedule_id)
    return row


async def read(store: Store, call: Call, schedule_id: str) -> Record:
    store.require_whole(*entity_of(schedule_id))
    async with store.reading() as db:
        return await find(db, call, schedule_id)


def actor_of(row: Record) -> Actor:
    return Actor(id=row["id"], name=f"schedule {row['name']}")


async def record(
    turn: Turn, call: Call, project_id: str, event: Message, details: Message | None = None
) -> None:
    target = Target(type=SCHEDULE.kind, id=turn.envelope.entity_id, project_id=project_id)
    await turn.record(entry(call, event, target), details=details)


class Decision(NamedTuple):
    event: Message
    details: Message | None = None


# Gets the schedule's row as it is under its lock.
Decide = Callable[[Turn, Record], Awaitable[Decision | None]]


class Schedules:
    """For what a schedule does by itself. One that has been deleted meanwhile does nothing."""

    def __init__(self, store: Store, own_call: Call) -> None:
        self.store = store
        self.own_call = own_call

    async def row(self, query: str, *values: object) -> Record | None:
        return next(iter(await self.store.fetch(SQL[query], *values)), None)

    async def decide(
        self, schedule_id: str, decide: Decide, request_id: str = ""
    ) -> Message | None:
        """Returns the event that was recorded. `request_id` is of a request that set it off."""
        decision: Decision | None = None

        async def command(turn: Turn) -> Empty:
            nonlocal decision
            row = await turn.db.fetchrow(SQL["find_schedule"], schedule_id)
            decision = await decide(turn, row) if row else None
            if row and decision:
                call = replace(self.own_call.acting_as(actor_of(row)), request_id=request_id)
                await record(turn, call, row["project_id"], *decision)
            return Empty()

        await self.store.execute(self.own_call, entity_of(schedule_id), command)
        return decision.event if decision else None
