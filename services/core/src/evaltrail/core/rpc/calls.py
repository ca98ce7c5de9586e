"""One request: who made it, and which projects it may reach."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.api.v1.options_pb2 import ROLE_SERVICE, Role
from evaltrail.core.errors import Forbidden, Invalid, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.rpc.keyring import ALL_PROJECTS, DEFAULT_PROJECT, Caller, Keyring
from evaltrail.core.store.receipts import Idempotency

API_KEY = "x-api-key"
REQUEST_ID = "x-request-id"
IDEMPOTENCY_KEY = "idempotency-key"

# What both an HTTP header and gRPC metadata can carry.
HEADER_VALUE = re.compile(r"[ -~]{1,256}")


def api_key_in(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return headers.get(API_KEY) or (token.strip() if scheme.lower() == "bearer" else "")


def request_id_in(headers: Mapping[str, str]) -> str:
    given = headers.get(REQUEST_ID, "")
    return given if HEADER_VALUE.fullmatch(given) else new_id("req")


def idempotency_key_in(headers: Mapping[str, str]) -> str:
    key = headers.get(IDEMPOTENCY_KEY, "")
    if key and not HEADER_VALUE.fullmatch(key):
        raise Invalid("an idempotency key is at most 256 printable ASCII characters")
    return key


def require_role(caller: Caller, role: Role.ValueType) -> None:
    if caller.role < role:
        needed = spelled(Role, role)
        who = caller.name if caller.grants else f'the key "{caller.name}"'
        raise Forbidden(f"this needs the {needed} role, which {who} lacks")


@dataclass(frozen=True, slots=True)
class Call:
    caller: Caller
    api_key: str
    request_id: str
    keyring: Keyring
    idempotency: Idempotency | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        """For calling another service on this caller's behalf."""
        is_own = self.caller.role == ROLE_SERVICE  # The services' key changes with a rotation.
        api_key = self.keyring.secrets.service_key if is_own else self.api_key
        return (API_KEY, api_key), (REQUEST_ID, self.request_id)

    def without_idempotency(self) -> Self:
        """For a harmless step before the command that the key stands for."""
        return replace(self, idempotency=None)

    def new_id(self, prefix: str) -> str:
        """For an entity that creates itself. Repeats get the same id, and so meet at its lock."""
        return new_id(prefix, self.idempotency.seed if self.idempotency else None)

    def acting_as(self, actor: Actor) -> Self:
        """With the same rights, and another name in the audit trail."""
        return replace(self, caller=replace(self.caller, id=actor.id, name=actor.name))

    async def project(self, requested: str) -> str:
        """The one project meant: the one named, else the key's, else the default one."""
        own = self.caller.project_id
        project_id = requested or (DEFAULT_PROJECT if own == ALL_PROJECTS else own)
        if not self.caller.sees(project_id) or not await self.keyring.has_project(project_id):
            raise NotFound.of("project", project_id)
        return project_id

    async def project_named(self, name_or_id: str) -> str:
        """As `project`, for a client that may know it by its name."""
        if name_or_id and name_or_id not in self.keyring.projects:
            if not any(each.name == name_or_id for each in self.keyring.projects.values()):
                await self.keyring.following.refresh()
            for each in self.keyring.projects.values():
                if each.name == name_or_id and self.caller.sees(each.id):
                    return each.id
        return await self.project(name_or_id)

    async def projects(self, requested: str) -> str | None:
        """The project to list, or None for all of them."""
        if requested != ALL_PROJECTS:
            return await self.project(requested)
        return self.reach

    @property
    def reach(self) -> str | None:
        """The key's project, or None if it opens all of them."""
        return None if self.caller.project_id == ALL_PROJECTS else self.caller.project_id
