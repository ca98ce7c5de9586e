"""Projects and keys. Every service folds the gateway's journal of them in memory."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from nats.aio.client import Client

from evaltrail.api.v1.access_pb2 import Key, Project
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.api.v1.options_pb2 import ROLE_SERVICE
from evaltrail.core.errors import Unauthenticated, Unavailable
from evaltrail.core.log.journal import Journal, unpack
from evaltrail.core.log.streams import Entity
from evaltrail.core.poller import Poller
from evaltrail.core.rpc.sessions import SESSION_TOKEN, SessionReader
from evaltrail.core.secrets_keys import SecretsKeys
from evaltrail.core.settings import Settings
from evaltrail.core.times import moment, moment_in, spelled_time
from evaltrail.events.v1 import access_pb2 as events
from evaltrail.events.v1.envelope_pb2 import Envelope

ACCESS_SERVICE = "gateway"
ACCESS = Entity("access", "all")
ALL_PROJECTS = "*"
DEFAULT_PROJECT = "default"

POLL_INTERVAL_SECONDS = 0.2
# Keys older than this are checked again before use, so a revocation holds everywhere after it.
FRESH_SECONDS = 0.5
# Cut off from NATS, a service honours the keys it knows for this long.
STALE_SECONDS_MAX = 10


@dataclass(frozen=True)
class Caller:
    id: str
    name: str
    role: int
    project_id: str
    # When the key expires, if it does.
    expires_at: datetime | None = None
    # A person's role in each of their projects. A call has the rights of one of these.
    grants: Mapping[str, int] = field(default_factory=dict, compare=False)

    @classmethod
    def person(cls, actor: Actor, grants: Iterable[events.Grant], project_id: str = "") -> "Caller":
        """With their best role in the project, or else with the first of their grants."""
        roles = {grant.project_id: grant.role for grant in grants}
        chosen = ALL_PROJECTS if ALL_PROJECTS in roles else next(iter(roles))
        if roles.get(project_id, 0) > roles.get(ALL_PROJECTS, 0):
            chosen = project_id
        return cls(actor.id, actor.name, roles[chosen], chosen, grants=roles)

    @cached_property
    def actor(self) -> Actor:
        return Actor(id=self.id, name=self.name)

    def sees(self, project_id: str) -> bool:
        return self.project_id in (ALL_PROJECTS, project_id)


SERVICE = Caller("evaltrail", "evaltrail", ROLE_SERVICE, ALL_PROJECTS)


def key_digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def key_of(created: events.KeyCreated, time: Timestamp, maker: Actor) -> Key:
    return Key(
        id=created.key_id,
        name=created.name,
        role=created.role,
        project_id=created.project_id,
        created_at=time,
        created_by=maker,
        expires_at=created.expires_at if created.HasField("expires_at") else None,
    )


def require_secrets_key(settings: Settings, envelopes: Iterable[Envelope]) -> None:
    """Raises `Fatal` unless services with these settings could start on this journal of ACCESS."""
    secrets = SecretsKeys(settings)
    for envelope in envelopes:
        for entry in envelope.entries:
            if isinstance(event := unpack(entry.event), events.SecretsKeyAdopted):
                secrets.follow(event)
    secrets.require_right()


class Keyring:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.journal = Journal(client, ACCESS_SERVICE)
        self.following = Poller("the keys", self._catch_up, POLL_INTERVAL_SECONDS)
        self.sessions = SessionReader(self.journal, FRESH_SECONDS, STALE_SECONDS_MAX)
        self.projects: dict[str, Project] = {}
        self.keys: dict[str, Key] = {}
        # Revoked keys stay here, so that a secret is never taken into use again.
        self.key_ids: dict[bytes, str] = {}
        self._callers: dict[str, Caller] = {}
        self.secrets = SecretsKeys(settings)
        self._service_digests = set(map(key_digest, self.secrets.service_keys))
        self._sequence = self.revision = 0

    async def authenticate(self, secret: str) -> Caller:
        if not secret:
            raise Unauthenticated('send an API key, as "X-API-KEY" or "Authorization: Bearer"')
        digest = key_digest(secret)
        if digest in self._service_digests:
            return SERVICE
        if digest not in self.key_ids and (token := SESSION_TOKEN.fullmatch(secret)):
            return await self._in_session(token["secret"], token["project_id"] or "")
        await self._confirm(is_known=digest in self.key_ids)
        return self._holder(self.key_ids.get(digest, ""))

    async def key_holder(self, key_id: str) -> Caller:
        await self._confirm(is_known=key_id in self._callers)
        return self._holder(key_id)

    async def _confirm(self, *, is_known: bool) -> None:
        if not is_known or self.following.age_seconds > STALE_SECONDS_MAX:
            await self.following.refresh()
        elif self.following.age_seconds > FRESH_SECONDS:
            with contextlib.suppress(Unavailable):
                await self.following.refresh(FRESH_SECONDS)

    def _holder(self, key_id: str) -> Caller:
        caller = self._callers.get(key_id)
        if caller is None:
            raise Unauthenticated("this API key is unknown or has been revoked")
        if caller.expires_at and caller.expires_at <= datetime.now(UTC):
            raise Unauthenticated(
                f'the API key "{caller.name}" expired at {spelled_time(caller.expires_at)}',
                reason="KEY_EXPIRED",
            )
        return caller

    async def _in_session(self, secret: str, project_id: str) -> Caller:
        session = await self.sessions.find(secret)
        if session is None or moment(session.signed_in.expires_at) <= datetime.now(UTC):
            raise Unauthenticated(
                "this session has ended; sign in again, in another tab to keep what you have typed",
                reason="SESSION_ENDED",
            )
        if key_id := session.signed_in.key_id:
            return await self.key_holder(key_id)
        return Caller.person(session.actor, session.signed_in.grants, project_id)

    async def has_project(self, project_id: str) -> bool:
        if project_id not in self.projects:
            await self.following.refresh()
        return project_id in self.projects

    async def _catch_up(self) -> None:
        while stored := await self.journal.next_of(ACCESS, self._sequence):
            envelope = Envelope.FromString(stored.data)
            for entry in envelope.entries:
                self._evolve(unpack(entry.event), envelope.time, entry.actor)
            self._sequence, self.revision = stored.sequence, envelope.revision
        self.secrets.require_right()

    def _evolve(self, event: Message, time: Timestamp, actor: Actor) -> None:
        match event:
            case events.ProjectCreated(project_id=id_, name=name):
                self.projects[id_] = Project(
                    id=id_, name=name, created_at=time, retention_days=event.retention_days
                )
            case events.RetentionChanged(project_id=id_, name=name, retention_days=days):
                self.projects[id_].name, self.projects[id_].retention_days = name, days
            case events.ProjectRenamed(project_id=id_, name=name):
                self.projects[id_].name = name
            case events.KeyCreated(key_id=id_, name=name, role=role, project_id=project_id):
                self.keys[id_] = key_of(event, time, actor)
                self.key_ids[event.digest] = id_
                expires_at = moment_in(event, "expires_at")
                self._callers[id_] = Caller(id_, name, role, project_id, expires_at)
            case events.SecretsKeyAdopted():
                self.secrets.follow(event)
            case events.KeyRevoked(key_id=id_):
                del self.keys[id_], self._callers[id_]
