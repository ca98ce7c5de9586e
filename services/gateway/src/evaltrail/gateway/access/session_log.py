"""Beginning and ending sessions. Both are events, so the audit trail has them."""

import asyncio
from datetime import timedelta

from google.protobuf.empty_pb2 import Empty

from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import ALL_PROJECTS, FRESH_SECONDS, Caller
from evaltrail.core.rpc.sessions import SESSION_KIND, new_session_secret, session_entity
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.events.v1.access_pb2 import SignedIn, SignedOut
from evaltrail.events.v1.envelope_pb2 import Target


def _target(turn: Turn, caller: Caller) -> Target:
    project_id = ALL_PROJECTS if len(caller.grants) > 1 else caller.project_id
    return Target(type=SESSION_KIND, id=turn.envelope.entity_id, project_id=project_id)


class SessionLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def sign_in(self, call: Call, signed_in: SignedIn, lifetime: timedelta) -> str:
        """Returns the session's secret."""
        secret = new_session_secret()

        async def begin(turn: Turn) -> Empty:
            signed_in.expires_at.FromDatetime(turn.time + lifetime)
            await turn.record(entry(call, signed_in, _target(turn, call.caller)))
            return Empty()

        await self._store.execute(call, session_entity(secret), begin)
        return secret

    async def sign_out(self, call: Call, secret: str) -> None:
        async def end(turn: Turn) -> Empty:
            if turn.envelope.revision == 2:  # Else another request has just ended it.
                await turn.record(entry(call, SignedOut(), _target(turn, call.caller)))
            return Empty()

        await self._store.execute(call, session_entity(secret), end)
        await asyncio.sleep(FRESH_SECONDS)  # By then no service that can reach NATS takes it.
