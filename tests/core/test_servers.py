"""Servers that are not set up as `evaltrail up` sets up its own."""

import asyncio
from urllib.parse import urlsplit

import msgspec
import pytest

from evaltrail.core.errors import Fatal
from evaltrail.core.store.database import create_pool
from evaltrail.core.store.sql import migrate
from evaltrail.experiment.runs.queue import STREAM, WorkQueue
from tests.core.conftest import Link


async def first_value(settings, service, url, query="SELECT 1"):
    settings = msgspec.structs.replace(settings, database_url=url)
    async with create_pool(settings, service, 1, lambda db: migrate(db, service, [])) as pool:
        return await pool.fetchval(query)


async def test_a_pooler_that_drops_the_settings_is_refused(settings, service):
    port = urlsplit(settings.database_url).port

    async def pooler(reader, writer):
        length = await reader.readexactly(4)
        startup = await reader.readexactly(int.from_bytes(length) - 4)
        changed = asyncio.StreamReader()
        changed.feed_data(length + startup.replace(b"search_path", b"not.the_one"))
        serving = asyncio.create_task(Link(port).serve(changed, writer))
        while data := await reader.read(1 << 16):
            changed.feed_data(data)
        changed.feed_eof()
        await serving
        ended.set()

    ended = asyncio.Event()
    async with await asyncio.start_server(pooler, "127.0.0.1") as server:
        url = settings.database_url.replace(f":{port}", f":{server.sockets[0].getsockname()[1]}")
        with pytest.raises(Fatal, match="pooler"):
            await first_value(settings, service, url)
        await ended.wait()


async def test_a_role_needs_only_to_create_schemas_whatever_its_defaults(settings, service, db):
    await db.execute(f"CREATE ROLE {service} LOGIN PASSWORD 'p'")
    await db.execute(f"ALTER ROLE {service} SET default_transaction_isolation = serializable")
    url = f"postgresql://{service}:p@{settings.database_url.partition('@')[2]}"
    with pytest.raises(Fatal, match="CREATE"):
        await first_value(settings, service, url)
    await db.execute(f"GRANT CREATE ON DATABASE postgres TO {service}")
    isolation = await first_value(settings, service, url, "SHOW transaction_isolation")
    assert isolation == "read committed"


async def test_the_work_queue_takes_a_changed_configuration(nats):
    jetstream = nats.jetstream()
    config = (await jetstream.stream_info(STREAM)).config
    await jetstream.update_stream(config.evolve(max_msgs=1_000_000))
    await WorkQueue(nats, 1).create()
    assert (await jetstream.stream_info(STREAM)).config.max_msgs == -1
