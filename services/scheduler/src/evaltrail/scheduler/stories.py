"""A schedule before and after each change to it, and what its firings' events hold."""

from evaltrail.api.v1.run_pb2 import StartScheduledRunRequest
from evaltrail.api.v1.scheduler_pb2 import Alert
from evaltrail.core.audit.fields import Secret, fields_of, named
from evaltrail.core.audit.past import Past, Step
from evaltrail.core.audit.stories import Changes, Stories, Story, Things, replaying
from evaltrail.events.v1 import scheduler_pb2 as events

_BASELINE = "baselineExperimentId"
_EDITS = (
    events.ScheduleCreated,
    events.ScheduleUpdated,
    events.ScheduleEnded,
    events.ScheduleDeleted,
)


def _schedule(things: Things, step: Step) -> None:
    key = ("schedule", step.target_id)
    old = things.get(key, {})
    match event := step.event:
        case events.ScheduleCreated() | events.ScheduleUpdated():
            details = events.ScheduleDetails.FromString(step.details)
            changed = event.fields if isinstance(event, events.ScheduleUpdated) else None
            new = things[key] = (
                named(name=event.state.name, enabled=event.state.HasField("next_run_at"))
                | fields_of(details.settings)
                | named(hasWebhook=bool(details.sealed_webhook))
                | {name: old.get(name, "") for name in ("webhook", _BASELINE)}
            )
            if changed is None or "webhook" in changed:
                new["webhook"] = Secret(step.id) if details.sealed_webhook else ""
            if changed is None or _BASELINE in changed:
                new |= named(baselineExperimentId=event.state.baseline_experiment_id or None)
        case events.ScheduleEnded():
            old |= named(enabled=False)
        case events.ScheduleDeleted():
            del things[key]
        case events.FiringStarted(number=number, run_id=run_id):
            things["firing", str(number)] = named(runId=run_id)
        case events.FiringEnded(number=number, becomes_baseline=True):
            old[_BASELINE] = things["firing", str(number)]["runId"]


def _changes(past: Past, after: int, wanted: int) -> Changes:
    """Firings are many, and they matter only where the baseline is at stake."""
    match past.event:
        case events.FiringEnded(becomes_baseline=is_at_stake):
            pass
        case events.ScheduleUpdated(fields=fields):
            is_at_stake = _BASELINE in fields
        case event:
            is_at_stake = isinstance(event, events.ScheduleDeleted)
    firings = (events.FiringStarted, events.FiringEnded) if is_at_stake else ()
    return replaying(_schedule, *_EDITS, *firings)(past, after, wanted)


STORIES: Stories = {
    **dict.fromkeys(_EDITS, Story(_changes)),
    events.ScheduleFired: Story(note=StartScheduledRunRequest),
    events.FiringEnded: Story(_changes, events.Conclusion),
    events.AlertFailed: Story(note=Alert),
}
