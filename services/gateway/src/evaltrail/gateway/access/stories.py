"""Projects and keys, before and after each of their events."""

from evaltrail.api.v1.access_pb2 import Key
from evaltrail.core.audit.fields import fields_of, named
from evaltrail.core.audit.past import Step
from evaltrail.core.audit.stories import Things, folded
from evaltrail.events.v1 import access_pb2 as events


def _project(things: Things, step: Step) -> None:
    project = things.setdefault(("project", step.target_id), {})
    match step.event:
        case events.ProjectCreated(name=name) | events.ProjectRenamed(name=name):
            project |= named(name=name)


def _key(things: Things, step: Step) -> None:
    key = ("key", step.target_id)
    match step.event:
        case events.KeyCreated(name=name, role=role, project_id=project_id):
            things[key] = fields_of(Key(name=name, role=role, project_id=project_id))
        case events.KeyRevoked():
            del things[key]


STORIES = {
    **folded(_project, events.ProjectCreated, events.ProjectRenamed),
    **folded(_key, events.KeyCreated, events.KeyRevoked),
}
