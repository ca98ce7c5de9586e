"""Projects and keys. Every service folds the gateway's journal of them in memory."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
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
from evaltrail.core.secrets_keys import SecretsKeys
from evaltrail.core.settings import Settings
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

    @cached_property
    def actor(self) -> Actor:
        return Actor(id=self.id, name=self.name)

    def sees(self, project_id: str) -> bool:
        return self.project_id in (ALL_PROJECTS, project_id)


SERVICE = Caller("evaltrail", "evaltrail", ROLE_SERVICE, ALL_PROJECTS)


def key_digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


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
        self.projects: dict[str, Project] = {}
        self.keys: dict[str, Key] = {}
        # Revoked keys stay here, so that a secret is never taken into use again.
        self.key_ids: dict[bytes, str] = {}
        self._callers: dict[str, Caller] = {}
        self.secrets = SecretsKeys(settings)
        self._service_digests = set(map(key_digest, self.secrets.service_keys))
        self._sequence = 0

    async def authenticate(self, secret: str) -> Caller:
        if not secret:
            raise Unauthenticated('send an API key, as "X-API-KEY" or "Authorization: Bearer"')
        digest = key_digest(secret)
        if digest in self._service_digests:
            return SERVICE
        if digest not in self.key_ids or self.following.age_seconds > STALE_SECONDS_MAX:
            await self.following.refresh()
        elif self.following.age_seconds > FRESH_SECONDS:
            with contextlib.suppress(Unavailable):
                await self.following.refresh(FRESH_SECONDS)
        if caller := self._callers.get(self.key_ids.get(digest, "")):
            return caller
        raise Unauthenticated("this API key is unknown or has been revoked")

    async def has_project(self, project_id: str) -> bool:
        if project_id not in self.projects:
            await self.following.refresh()
        return project_id in self.projects

    async def _catch_up(self) -> None:
        while stored := await self.journal.next_of(ACCESS, self._sequence):
            envelope = Envelope.FromString(stored.data)
            for entry in envelope.entries:
                self._evolve(unpack(entry.event), envelope.time)
            self._sequence = stored.sequence
        self.secrets.require_right()

    def _evolve(self, event: Message, time: Timestamp) -> None:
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
                self.keys[id_] = Key(
                    id=id_, name=name, role=role, project_id=project_id, created_at=time
                )
                self.key_ids[event.digest] = id_
                self._callers[id_] = Caller(id_, name, role, project_id)
            case events.SecretsKeyAdopted():
                self.secrets.follow(event)
            case events.KeyRevoked(key_id=id_):
                del self.keys[id_], self._callers[id_]
