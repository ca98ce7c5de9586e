"""From what an OIDC provider says of a person to their name and roles. No I/O."""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import Any, Literal

import msgspec

from evaltrail.api.v1.access_pb2 import Project
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.api.v1.options_pb2 import ROLE_UNSPECIFIED, Role
from evaltrail.core.errors import Fatal
from evaltrail.core.ids import new_id
from evaltrail.core.limits import NAME_CHARACTERS_MAX
from evaltrail.core.rpc.keyring import ALL_PROJECTS
from evaltrail.events.v1.access_pb2 import Grant

Claims = Mapping[str, Any]
# By group, then by a project's name or id.
Roles = dict[str, dict[str, Literal["viewer", "editor", "admin"]]]


def read_roles(text: str) -> Roles:
    try:
        return msgspec.json.decode(text, type=Roles)
    except msgspec.DecodeError as error:
        raise Fatal(
            'EVALTRAIL_OIDC_ROLES must be JSON like {"ops": {"*": "admin"}, "qa": {"default":'
            f' "viewer"}}}}, with the roles viewer, editor and admin: {error}'
        ) from None


def groups_in(claims: Claims, name: str) -> list[str] | None:
    """None if there is no such claim. Its name may be a path with dots, into nested claims."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    if found is None:
        return None
    listed = found if isinstance(found, list) else [found]
    return [group for group in listed if isinstance(group, str)]


def actor_of(claims: Claims) -> Actor:
    """The id stays when the address changes, and differs when two people claim one name."""
    is_unverified = claims.get("email_verified") in (False, "false")
    email = None if is_unverified else claims.get("email")
    name = str(email or claims.get("preferred_username") or claims["sub"])
    return Actor(
        id=new_id("usr", sha256(msgspec.json.encode([claims["iss"], claims["sub"]])).digest()),
        name="".join(filter(str.isprintable, name))[:NAME_CHARACTERS_MAX],
    )


def grants_for(groups: Iterable[str], roles: Roles, projects: Collection[Project]) -> list[Grant]:
    """The highest role that any of the groups has in each project, in the projects' order."""
    ids = {ALL_PROJECTS: ALL_PROJECTS} | {project.id: project.id for project in projects}
    ids = {project.name: project.id for project in projects} | ids
    best = dict.fromkeys(ids.values(), ROLE_UNSPECIFIED)
    for group in groups:
        for project, role in roles.get(group, {}).items():
            if project_id := ids.get(project):
                best[project_id] = max(best[project_id], Role.Value(f"ROLE_{role.upper()}"))
    return [Grant(project_id=project_id, role=role) for project_id, role in best.items() if role]
