"""Browsers' sessions, as every service checks them.

Each is an entity of its own, read from the log when it is presented. So sign-ins add nothing to
what a service folds at its start, and little to what it remembers.
"""

import asyncio
import math
import re
import secrets
import time
from dataclasses import dataclass, field
from hashlib import sha256

from cachetools import LRUCache

from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Unavailable
from evaltrail.core.log.journal import Journal, unpack
from evaltrail.core.log.streams import Entity
from evaltrail.core.outages import OUTAGES
from evaltrail.core.poller import REFRESH_SECONDS_MAX
from evaltrail.events.v1.access_pb2 import SignedIn, SignedOut
from evaltrail.events.v1.envelope_pb2 import Envelope

SESSION_KIND = "session"
# A person can have a role in each of several projects, so the one meant may follow the secret.
SESSION_TOKEN = re.compile(r"(?P<secret>ets_[\w-]{43})(?:\.(?P<project_id>\w{1,64}))?", re.ASCII)
_REMEMBERED_MAX = 10_000


def new_session_secret() -> str:
    return f"ets_{secrets.token_urlsafe(32)}"


def session_entity(secret: str) -> Entity:
    return Entity(SESSION_KIND, f"ses_{sha256(secret.encode()).hexdigest()[:32]}")


@dataclass
class Session:
    entity: Entity
    actor: Actor = field(default_factory=Actor)
    signed_in: SignedIn = field(default_factory=SignedIn)
    is_signed_out: bool = False
    sequence: int = 0
    checked_at: float = -math.inf


class SessionReader:
    def __init__(self, journal: Journal, fresh_seconds: float, stale_seconds_max: float) -> None:
        self._journal = journal
        self._fresh_seconds = fresh_seconds
        self._stale_seconds_max = stale_seconds_max
        self._remembered = LRUCache[str, Session](_REMEMBERED_MAX)

    async def find(self, secret: str) -> Session | None:
        """An expired one too, but none that has been signed out."""
        entity = session_entity(secret)
        session = self._remembered.get(entity.id) or Session(entity)
        age = time.monotonic() - session.checked_at
        if age > self._fresh_seconds and not session.is_signed_out:
            is_stale = age > self._stale_seconds_max
            seconds_max = REFRESH_SECONDS_MAX if is_stale else self._fresh_seconds
            try:
                async with asyncio.timeout(seconds_max):
                    await self._catch_up(session)
            except OUTAGES:
                if is_stale:
                    raise Unavailable("could not check the session; try again") from None
        return session if session.sequence and not session.is_signed_out else None

    async def _catch_up(self, session: Session) -> None:
        started_at = time.monotonic()
        while stored := await self._journal.next_of(session.entity, session.sequence):
            for entry in Envelope.FromString(stored.data).entries:
                match unpack(entry.event):
                    case SignedIn() as signed_in:
                        session.actor, session.signed_in = entry.actor, signed_in
                    case SignedOut():
                        session.is_signed_out = True
            session.sequence = stored.sequence
            self._remembered[session.entity.id] = session
        session.checked_at = started_at
