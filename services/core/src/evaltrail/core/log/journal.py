"""A service's journal: append-only, with one message for each command."""

import asyncio
from collections.abc import AsyncIterator

import nats.errors
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message
from nats.aio.client import Client
from nats.js.api import Header
from nats.js.errors import APIError, NoStreamResponseError, ServiceUnavailableError

from evaltrail.core.errors import Unavailable
from evaltrail.core.log.doubts import Lagging
from evaltrail.core.log.streams import Entity, Stored, Stream
from evaltrail.core.outages import what_is_full
from evaltrail.events.v1.envelope_pb2 import Envelope

# Long enough for a cluster to elect a new leader.
APPEND_SECONDS_MAX = 10
_RESEND_PAUSE_SECONDS = 0.1
WRONG_LAST_SEQUENCE = (10071, 10164)
_NO_ANSWER = (nats.errors.TimeoutError, NoStreamResponseError, ServiceUnavailableError)


class LogAhead(Exception):
    """The entity has events that the command did not know of."""


class Journal(Stream):
    def __init__(self, client: Client, service: str) -> None:
        super().__init__(client, service, "journal")

    async def create(self, replicas: int) -> None:
        await self.declare(replicas, deny_delete=True, deny_purge=True)

    async def append(self, entity: Entity, envelope: bytes, after: int) -> int:
        """Append, if the entity's last envelope is the one at `after`. Returns its sequence."""
        guard = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(after)}
        clock = asyncio.get_running_loop().time
        deadline = clock() + APPEND_SECONDS_MAX
        while clock() < deadline:
            try:
                return await self.publish(entity, envelope, guard)
            except _NO_ANSWER as error:
                # It may still land. The guard makes sending the same bytes again harmless.
                if what_is_full(error):
                    raise
            except APIError as error:
                if error.err_code not in WRONG_LAST_SEQUENCE:
                    raise
                # A cluster also refuses while the append that is in the way is still in flight.
                if stored := await self.next_of(entity, after):
                    if stored.data != envelope:
                        raise LogAhead from None
                    return stored.sequence
            await asyncio.sleep(_RESEND_PAUSE_SECONDS)
        raise Unavailable("the log did not confirm the write; send it again")

    async def confirm(self, entity: Entity, last: int) -> None:
        if await self.next_of(entity, last):
            raise LogAhead

    async def envelopes(
        self, entity: Entity, after: int = 0, *, through: int = 0
    ) -> AsyncIterator[tuple[Stored, Envelope]]:
        """`through` is a revision that is known to be ahead. Ending short of it is an outage."""
        revision = 0
        while stored := await self.next_of(entity, after):
            envelope = Envelope.FromString(stored.data)
            after, revision = stored.sequence, envelope.revision
            yield stored, envelope
        if revision < through:
            raise Lagging(f"NATS did not give revision {through} of {entity}; try again")


def unpack(packed: Any) -> Message:
    descriptor = descriptor_pool.Default().FindMessageTypeByName(packed.TypeName())
    return message_factory.GetMessageClass(descriptor).FromString(packed.value)
