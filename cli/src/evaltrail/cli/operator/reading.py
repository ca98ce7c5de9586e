"""Reading whole streams, as they were at one moment, while the services go on writing."""

import asyncio
from collections.abc import AsyncIterator

from nats.aio.client import Client

from evaltrail.core.log.content import Content
from evaltrail.core.log.doubts import DOUBT_SECONDS
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import ANY_ENTITY, Stored, Stream
from evaltrail.core.outages import outlasting
from evaltrail.events.v1.envelope_pb2 import ChunkRef, Envelope

# Each comes before those whose events its own refer to: a firing to its run, a run to its dataset
# version, and everything to its project.
EFFECTS_FIRST = ("scheduler", "trace", "experiment", "dataset", "gateway")
# Of the largest messages, this many still fit in what NATS buffers for a client.
WINDOW_MESSAGES = 32
_LOOKS_MAX = 100

# Long enough for a cluster to elect a new leader, and for a loss to be believed.
patiently = outlasting(DOUBT_SECONDS + 15)


class Log:
    """The streams that hold the truth."""

    def __init__(self, client: Client) -> None:
        self.journals = {service: Journal(client, service) for service in EFFECTS_FIRST}
        self.contents = {service: Content(client, service) for service in EFFECTS_FIRST}
        self.spans = Stream(client, "trace", "spans")
        self.streams = [*self.journals.values(), *self.contents.values(), self.spans]

    @patiently
    async def heads(self) -> dict[str, int]:
        """By service, its journal's. What an event up to its head refers to is also up to a head.

        Journals that read the same twice were all so at one moment. If writes never pause for that
        long, the order of EFFECTS_FIRST still puts every cause before its effect.
        """
        heads: dict[str, int] = {}
        for _ in range(_LOOKS_MAX):
            before, heads = heads, {name: await each.head() for name, each in self.journals.items()}
            if heads == before:
                break
        return heads


async def windows(stream: Stream, after: int, last: int) -> AsyncIterator[list[Stored]]:
    """The messages that are there, in order, a few at a time."""

    @patiently
    async def read(first: int) -> list[Stored]:
        sequences = range(first, min(first + WINDOW_MESSAGES, last + 1))
        return [each for each in await asyncio.gather(*map(stream.get, sequences)) if each]

    while after < last:
        found = await read(after + 1)
        after += WINDOW_MESSAGES
        if found:
            yield found
        elif after < last:  # What has expired or been erased may be most of the stream.
            following = await patiently(stream.next_of)(ANY_ENTITY, after)
            after = following.sequence - 1 if following else last


def chunks_in(envelope: Envelope) -> list[ChunkRef]:
    """All that it names, whether or not they have been erased since."""
    erasure, receipt = envelope.erasure, envelope.receipt
    return [*envelope.details, *envelope.records, *receipt.response, *erasure.replacements]
