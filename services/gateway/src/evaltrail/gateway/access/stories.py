"""Projects and keys, before and after each of their events."""

from evaltrail.core.audit.fields import fields_of, named
from evaltrail.core.audit.past import Step
from evaltrail.core.audit.stories import Things, folded
from evaltrail.events.v1 import access_pb2 as events


def _project(things: Things, step: Step) -> None:
    project = things.setdefault(("project", step.target_id), {})
    match step.event:
        case events.ProjectCreated() | events.RetentionChanged():
            project |= named(name=step.event.name, retentionDays=step.event.retention_days or None)
        case events.ProjectRenamed(name=name):
            project |= named(name=name)


def _key(things: Things, step: Step) -> None:
    key = ("key", step.target_id)
    match step.event:
        case events.KeyCreated():
            things[key] = fields_of(step.event) | named(keyId=None)
        case events.KeyRevoked():
            del things[key]


STORIES = {
    **folded(_project, events.ProjectCreated, events.ProjectRenamed, events.RetentionChanged),
    **folded(_key, events.KeyCreated, events.KeyRevoked),
}
