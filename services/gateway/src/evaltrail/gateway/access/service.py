"""The RPCs on projects and keys."""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from evaltrail.api.v1 import access_pb2 as api
from evaltrail.api.v1.options_pb2 import ROLE_ADMIN, ROLE_EDITOR, ROLE_VIEWER
from evaltrail.core.errors import Conflict, Forbidden, Invalid, NameTaken, NotFound
from evaltrail.core.ids import new_id
from evaltrail.core.limits import check_name, check_range
from evaltrail.core.log.doubts import Lagging
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import (
    ACCESS,
    ALL_PROJECTS,
    DEFAULT_PROJECT,
    FRESH_SECONDS,
    Keyring,
    key_digest,
    key_of,
)
from evaltrail.core.store.commands import R, Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment, spelled_time, timestamp, timestamp_if
from evaltrail.events.v1 import access_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Target

RETENTION_DAYS_MAX = 36_500

Listed = TypeVar("Listed", api.Project, api.Key)
Decision = tuple[Message | None, Target | None, R]


def _project_target(project_id: str) -> Target:
    return Target(type="project", id=project_id, project_id=project_id)


def _key_target(key_id: str, project_id: str) -> Target:
    return Target(type="key", id=key_id, project_id=project_id)


def _page_by_name(
    found: Iterable[Listed], request: api.ListProjectsRequest | api.ListKeysRequest
) -> tuple[Sequence[Listed], str | None]:
    def place(each: Listed) -> tuple[str, str]:
        return each.name, each.id

    after = read_cursor(request.cursor, tuple[str, str]) or ("", "")
    wanted = [each for each in found if request.name in ("", each.name) and place(each) > after]
    return page(sorted(wanted, key=place), page_size(request.limit), place)


def _require_all_projects(call: Call) -> None:
    if call.reach:
        raise Forbidden("this needs a key for all projects")


def _expiry(call: Call, request: api.CreateKeyRequest, now: datetime) -> datetime | None:
    """Access that ends must not turn itself into access that does not."""
    own = call.caller.expires_at
    if not request.HasField("expires_at"):
        if call.caller.grants:
            raise Invalid('a key that a person makes outlasts their groups, so give "expiresAt"')
        return own
    wanted = moment(request.expires_at)
    if wanted <= now:
        raise Invalid('"expiresAt" must be in the future')
    if own and wanted > own:
        raise Invalid(f'"expiresAt" is later than your own key expires, at {spelled_time(own)}')
    return wanted


def _is_lasting_admin(key: api.Key) -> bool:
    is_admin = (key.role, key.project_id) == (ROLE_ADMIN, ALL_PROJECTS)
    return is_admin and not key.HasField("expires_at")


class AccessService:
    def __init__(self, store: Store, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring

    async def _execute(self, call: Call, decide: Callable[[Turn], Decision[R]]) -> R:
        async def command(turn: Turn) -> R:
            await self._keyring.following.refresh()
            # A decision on older keys could revoke one twice, which no service could then fold.
            if self._keyring.revision < turn.envelope.revision - 1:
                raise Lagging("NATS did not give the newest keys; try again")
            event, target, response = decide(turn)
            if event is not None and target is not None:
                await turn.record(entry(call, event, target))
            return response

        return await self._store.execute(call, ACCESS, command)

    async def bootstrap(self, call: Call, admin_key: str) -> None:
        """Make the default project, and take in the admin key unless it has been seen before."""

        def make_project(_turn: Turn) -> Decision[Empty]:
            if DEFAULT_PROJECT in self._keyring.projects:
                return None, None, Empty()
            created = events.ProjectCreated(project_id=DEFAULT_PROJECT, name=DEFAULT_PROJECT)
            return created, _project_target(DEFAULT_PROJECT), Empty()

        def make_key(_turn: Turn) -> Decision[Empty]:
            if not admin_key or key_digest(admin_key) in self._keyring.key_ids:
                return None, None, Empty()
            created = events.KeyCreated(
                key_id=new_id("key"),
                name="admin",
                role=ROLE_ADMIN,
                project_id=ALL_PROJECTS,
                digest=key_digest(admin_key),
            )
            return created, _key_target(created.key_id, ALL_PROJECTS), Empty()

        await self._execute(call, make_project)
        await self._adopt(call, rotating=False)
        await self._execute(call, make_key)

    async def adopt_secrets_key(
        self, call: Call, request: api.AdoptSecretsKeyRequest
    ) -> api.AdoptSecretsKeyResponse:
        if request.fingerprint != self._keyring.secrets.newest_fingerprint:
            raise Conflict("the gateway's EVALTRAIL_SECRETS_KEY is another key")
        await self._adopt(call, rotating=True)
        await asyncio.sleep(FRESH_SECONDS)  # By then the others seal with it too.
        return api.AdoptSecretsKeyResponse()

    async def _adopt(self, call: Call, *, rotating: bool) -> None:
        def adopt(_turn: Turn) -> Decision[Empty]:
            adopted = self._keyring.secrets.adoption(rotating=rotating)
            id_ = adopted.fingerprint if adopted else ""
            return adopted, Target(type="secrets", id=id_, project_id=ALL_PROJECTS), Empty()

        await self._execute(call, adopt)

    def _require_free(self, name: str) -> None:
        if any(project.name == name for project in self._keyring.projects.values()):
            raise NameTaken.of("project", name)

    async def create_project(
        self, call: Call, request: api.CreateProjectRequest
    ) -> api.CreateProjectResponse:
        _require_all_projects(call)
        check_name("name", request.name)
        days = request.retention_days
        check_range("retentionDays", days, RETENTION_DAYS_MAX)

        def create(turn: Turn) -> Decision[api.CreateProjectResponse]:
            self._require_free(request.name)
            project = api.Project(
                id=new_id("prj"),
                name=request.name,
                created_at=timestamp(turn.time),
                retention_days=days,
            )
            created = events.ProjectCreated(
                project_id=project.id, name=project.name, retention_days=days
            )
            return created, _project_target(project.id), api.CreateProjectResponse(project=project)

        return await self._execute(call, create)

    async def update_project(
        self, call: Call, request: api.UpdateProjectRequest
    ) -> api.UpdateProjectResponse:
        project_id = await call.project(request.project_id)
        sets_retention = request.HasField("retention_days")
        if request.name or not sets_retention:
            check_name("name", request.name)
        check_range("retentionDays", request.retention_days, RETENTION_DAYS_MAX)

        def update(_turn: Turn) -> Decision[api.UpdateProjectResponse]:
            old = self._keyring.projects[project_id]
            response = api.UpdateProjectResponse(project=old)
            name = response.project.name = request.name or old.name
            event: Message | None = None
            if name != old.name:
                self._require_free(name)
                event = events.ProjectRenamed(project_id=project_id, name=name)
            if sets_retention and (days := request.retention_days) != old.retention_days:
                response.project.retention_days = days
                event = events.RetentionChanged(
                    project_id=project_id, name=name, retention_days=days
                )
            return event, _project_target(project_id), response

        return await self._execute(call, update)

    async def list_projects(
        self, call: Call, request: api.ListProjectsRequest
    ) -> api.ListProjectsResponse:
        await self._keyring.following.refresh()
        visible = (each for each in self._keyring.projects.values() if call.caller.sees(each.id))
        projects, cursor = _page_by_name(visible, request)
        return api.ListProjectsResponse(projects=projects, next_cursor=cursor)

    async def create_key(self, call: Call, request: api.CreateKeyRequest) -> api.CreateKeyResponse:
        check_name("name", request.name)
        if request.role not in (ROLE_VIEWER, ROLE_EDITOR, ROLE_ADMIN):
            raise Invalid('"role" must be viewer, editor or admin')
        if request.project_id == ALL_PROJECTS:
            _require_all_projects(call)
        project_id = await call.projects(request.project_id) or ALL_PROJECTS

        def create(turn: Turn) -> Decision[api.CreateKeyResponse]:
            secret = f"et_{secrets.token_urlsafe(32)}"
            created = events.KeyCreated(
                key_id=new_id("key"),
                name=request.name,
                role=request.role,
                project_id=project_id,
                digest=key_digest(secret),
                expires_at=timestamp_if(_expiry(call, request, turn.time)),
            )
            key = key_of(created, timestamp(turn.time), call.caller.actor)
            key.key = secret
            return created, _key_target(key.id, project_id), api.CreateKeyResponse(key=key)

        return await self._execute(call, create)

    async def list_keys(self, call: Call, request: api.ListKeysRequest) -> api.ListKeysResponse:
        project_id = await call.projects(request.project_id or ALL_PROJECTS)
        await self._keyring.following.refresh()
        visible = (
            key for key in self._keyring.keys.values() if project_id in (None, key.project_id)
        )
        keys, cursor = _page_by_name(visible, request)
        return api.ListKeysResponse(keys=keys, next_cursor=cursor)

    async def revoke_key(self, call: Call, request: api.RevokeKeyRequest) -> api.RevokeKeyResponse:
        def revoke(_turn: Turn) -> Decision[api.RevokeKeyResponse]:
            keys = self._keyring.keys
            key = keys.get(request.key_id)
            if key is None or not call.caller.sees(key.project_id):
                raise NotFound.of("key", request.key_id)
            if list(filter(_is_lasting_admin, keys.values())) == [key]:
                raise Conflict(
                    "this is the last admin key for all projects that never expires;"
                    " make another first",
                    reason="LAST_ADMIN_KEY",
                )
            revoked = events.KeyRevoked(key_id=key.id, name=key.name)
            return revoked, _key_target(key.id, key.project_id), api.RevokeKeyResponse()

        response = await self._execute(call, revoke)
        await asyncio.sleep(FRESH_SECONDS)  # By then no service that can reach NATS takes the key.
        return response
