"""The drill's own view of NATS, by which it aims its faults."""

import contextlib
from collections.abc import AsyncIterator

import nats
import tenacity
from nats.aio.client import Client

from drill.cluster import PATIENCE_SECONDS, Cluster
from evaltrail.core.outages import OUTAGES

_APPEND_WAIT_SECONDS_MAX = 1.5


@contextlib.asynccontextmanager
async def watching(cluster: Cluster) -> AsyncIterator[Client]:
    async def ignore(_error: Exception) -> None:
        """A node may be down."""

    urls = cluster.environment["EVALTRAIL_NATS_URL"].split(",")
    client = await nats.connect(urls, error_cb=ignore, max_reconnect_attempts=-1)
    try:
        yield client
    finally:
        with contextlib.suppress(*OUTAGES):
            await client.close()


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((*OUTAGES, LookupError)),
    wait=tenacity.wait_fixed(0.1),
    stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
)
async def leader_of(client: Client, service: str) -> str:
    stream = f"evaltrail-{service}-journal"
    group = (await client.jetstream(timeout=1).stream_info(stream)).cluster
    if group is None or not group.leader:
        raise LookupError(f"{stream} has no leader")
    return group.leader


async def next_append(client: Client, service: str) -> None:
    """Returns when an envelope is on its way to the journal, or none has come for a while."""
    with contextlib.suppress(*OUTAGES):
        appends = await client.subscribe(f"evaltrail.{service}.journal.>")
        try:
            await appends.next_msg(_APPEND_WAIT_SECONDS_MAX)
        finally:
            await appends.unsubscribe()
