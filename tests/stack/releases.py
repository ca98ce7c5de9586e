"""What a release stored: its streams, its tables, and what it answered to every read.

To keep the present release's: python -m tests.stack.releases tests/stack/stored/VERSION.zip
"""

import asyncio
import io
import json
import sys
import tempfile
import zipfile
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path

import asyncpg
import msgspec
import nats

from evaltrail.core.log.content import Content
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Stored
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from harness.stack import Stack
from tests.stack.history import every_read, make_history
from tests.support import Api, FakeModel

KEYS = {"EVALTRAIL_ADMIN_KEY": "sample-admin-key", "EVALTRAIL_SECRETS_KEY": "sample-secrets-key"}
TABLES = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname = ANY ($1)"


@asynccontextmanager
async def servers_of(stack):
    client = await nats.connect(stack.service_environment["EVALTRAIL_NATS_URL"])
    db = await asyncpg.connect(stack.service_environment["EVALTRAIL_DATABASE_URL"])
    streams = [kind(client, host) for host in JOURNAL_HOSTS for kind in (Journal, Content)]
    try:
        yield client.jetstream(), streams, db
    finally:
        await db.close()
        await client.close()


async def save(stack, archive):
    async with servers_of(stack) as (_, streams, db):
        for stream in streams:
            messages = [await stream.get(n + 1) for n in range(await stream.head())]
            archive.writestr(f"streams/{stream.name}", msgspec.msgpack.encode(messages))
        for schema, table in await db.fetch(TABLES, JOURNAL_HOSTS):
            rows = io.BytesIO()
            await db.copy_from_table(table, schema_name=schema, output=rows)
            archive.writestr(f"tables/{schema}/{table}", rows.getvalue())


async def load(stack, archive, *, with_tables):
    """Replace all that the stack holds. Its services must be paused."""
    async with servers_of(stack) as (jetstream, streams, db):
        for stream in streams:
            await jetstream.delete_stream(stream.name)
            await stream.create(1)
            if (name := f"streams/{stream.name}") in archive.namelist():
                for stored in msgspec.msgpack.decode(archive.read(name), type=list[Stored]):
                    await stream.publish(stored.entity, stored.data)
        await db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE application_name LIKE 'evaltrail-%';"
            f"DROP SCHEMA {', '.join(JOURNAL_HOSTS)} CASCADE"
        )
        for schema in zipfile.Path(archive, "tables/").iterdir() if with_tables else ():
            await _load_schema(db, schema)


async def _load_schema(db, schema):
    await db.execute(
        f"CREATE SCHEMA {schema.name}; SET search_path = {schema.name};"
        "CREATE TABLE migrations (name text PRIMARY KEY)"
    )
    for applied in (schema / "migrations").read_text().split():
        package, script = applied.split("/")
        await db.execute(files(package).joinpath("migrations", script).read_text())
    for table in schema.iterdir():
        await db.execute(f"TRUNCATE {table.name}")
        await db.copy_to_table(table.name, source=io.BytesIO(table.read_bytes()))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(Path(folder, "data"), KEYS) as running,
        Api(running.url, running.admin_key) as api,
        FakeModel() as model,
        zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as kept,
    ):
        make_history(api, model)
        reads = every_read(api)
        del reads["traces"]  # They expire.
        kept.writestr("reads.json", json.dumps(reads))
        asyncio.run(save(running, kept))
