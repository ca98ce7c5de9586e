"""A schedule's events in, rows of `schedules` and `firings` out."""

from google.protobuf.message import Message

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.times import moment, moment_in
from evaltrail.core.wording import counted
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.timing import MISSED_TIMES_MAX

_ENDED = "its dataset was deleted"


async def apply(db: Db, change: Change) -> None:
    async def run(query: str, *values: object) -> None:
        await db.execute(SQL[query], change.entity_id, *values)

    def settings(state: events.ScheduleState) -> tuple[object, ...]:
        baseline = state.baseline_experiment_id or None
        return state.name, moment_in(state, "next_run_at"), baseline, change.details

    def missed(event: events.ScheduleFired | events.TimesMissed) -> tuple[object, ...]:
        times = list(map(moment, event.missed.times))
        return event.number, moment_in(event, "next_run_at"), event.missed.count, times

    match event := change.event:
        case events.ScheduleCreated(state=state):
            await run(
                "add_schedule", *settings(state), event.project_id, event.dataset_id, change.time
            )
        case events.ScheduleUpdated(state=state):
            await run("update_schedule", *settings(state))
        case events.WebhookResealed():
            await run("reseal_schedule", change.details)
        case events.ScheduleDeleted():
            await run("forget_schedule")
        case events.ScheduleEnded():
            await run("end_schedule", _ENDED)
        case events.ScheduleFired():
            await run(
                "add_firing",
                *missed(event),
                moment_in(event, "due_at"),
                change.time,
                change.details,
            )
        case events.TimesMissed():
            await run("add_missed_times", *missed(event), MISSED_TIMES_MAX)
        case events.FiringStarted(number=number, run_id=run_id):
            await run("start_firing", number, run_id, change.time)
        case events.FiringEnded(number=number, troubles=troubles):
            conclusion = events.Conclusion.FromString(change.details)
            is_refused = api.TROUBLE_NOT_STARTED in troubles
            await run(
                "end_firing",
                *(number, change.time, event.is_sound, event.is_compared, event.error_count),
                *(change.details, change.time if conclusion.alert else None),
                list(troubles) if troubles or event.is_compared else None,  # Else it was cancelled.
                conclusion.firing.findings[0].message if is_refused else None,
                event.becomes_baseline,
                api.TROUBLE_REGRESSED in troubles,
            )
        case events.AlertAttempted(number=number):
            await run("note_alert", number, moment_in(event, "retry_at"), 1, None)
        case events.AlertDelivered(number=number):
            await run("note_alert", number, None, 0, None)
        case events.AlertFailed(number=number):
            error = api.Alert.FromString(change.details).error
            await run("note_alert", number, moment_in(event, "retry_at"), 0, error)
        case _:
            raise unknown_event(event)


def describe(event: Message) -> str:
    match event:
        case events.ScheduleCreated(state=state):
            return f'Created schedule "{state.name}" on {event.dataset_id}'
        case events.ScheduleUpdated(state=state, fields=fields):
            return f'Changed {", ".join(fields)} of schedule "{state.name}"'
        case events.WebhookResealed(name=name):
            return f'Sealed the webhook of schedule "{name}" with the new secrets key'
        case events.ScheduleDeleted(name=name):
            return f'Deleted schedule "{name}"'
        case events.ScheduleEnded():
            return f"Switched off, since {_ENDED}"
        case events.ScheduleFired(number=number, missed=missed):
            late = f", after missing {counted(missed.count, 'time')}" if missed.count else ""
            return f"{'Queued' if event.HasField('due_at') else 'Triggered'} firing {number}{late}"
        case events.TimesMissed(number=number, missed=missed):
            return f"Missed {counted(missed.count, 'time')}, while firing {number} was waiting"
        case events.FiringStarted(number=number, run_id=run_id):
            return f"Firing {number} started the run {run_id}"
        case events.FiringEnded(number=number, troubles=troubles):
            found = ", ".join(spelled(api.Trouble, each) for each in troubles) or "no trouble"
            pinned = ", and its run is the new baseline" if event.becomes_baseline else ""
            return f"Firing {number} ended with {found}{pinned}"
        case events.AlertAttempted(number=number):
            return f"Sending the alert of firing {number}"
        case events.AlertDelivered(number=number):
            return f"Delivered the alert of firing {number}"
        case events.AlertFailed(number=number):
            verb = "Could not deliver" if event.HasField("retry_at") else "Gave up on"
            return f"{verb} the alert of firing {number}"
    raise unknown_event(event)


SCHEDULE = Projection("schedule", apply, describe, SQL["forget_schedule"])
