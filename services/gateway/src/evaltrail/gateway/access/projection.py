"""Access events have no tables but the audit trail: the keyring holds their state."""

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evaltrail.api.v1.options_pb2 import Role
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.rpc.keyring import ACCESS, ALL_PROJECTS
from evaltrail.core.rpc.sessions import SESSION_KIND
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.times import moment, spelled_time
from evaltrail.events.v1 import access_pb2 as events


async def apply(_db: Db, _change: Change) -> None:
    pass


def _time(time: Timestamp) -> str:
    return spelled_time(moment(time))


def describe(event: Message) -> str:
    match event:
        case events.ProjectCreated(name=name):
            return f'Created project "{name}"'
        case events.RetentionChanged(name=name, retention_days=days):
            kept = f"for {days:g} days" if days else "for good"
            return f'Project "{name}" now keeps experiments {kept}'
        case events.ProjectRenamed(name=name):
            return f'Renamed the project to "{name}"'
        case events.KeyCreated(name=name, role=role):
            until = f", until {_time(event.expires_at)}" if event.HasField("expires_at") else ""
            return f'Created {spelled(Role, role)} key "{name}"{until}'
        case events.KeyRevoked(name=name):
            return f'Revoked key "{name}"'
        case events.SecretsKeyAdopted(fingerprint=fingerprint, replaces=replaces):
            before = f", in place of {'the lost ' * event.was_lost}{replaces}" if replaces else ""
            return f"Took the secrets key {fingerprint} into use{before}"
        case events.SignedIn(grants=grants):
            roles = ", ".join(
                f"{spelled(Role, grant.role)} of "
                + ("all projects" if grant.project_id == ALL_PROJECTS else grant.project_id)
                for grant in grants
            )
            how = f" as {roles}" if grants else ""
            return f"Signed in{how}, until {_time(event.expires_at)}"
        case events.SignedOut():
            return "Signed out"
    raise unknown_event(event)


ACCESS_PROJECTION = Projection(ACCESS.kind, apply, describe, forget=None)
SESSION_PROJECTION = Projection(SESSION_KIND, apply, describe, forget=None)
