"""What a release stored: a backup, its tables, and what it answered to every read.

To keep the present release's: python -m tests.stack.releases tests/stack/stored/VERSION.zip
"""

import asyncio
import io
import json
import sys
import tempfile
import zipfile
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import asyncpg
import msgspec

from evaltrail.cli.operator.backup_file import BackupWriter, Manifest
from evaltrail.core.log.streams import Stored
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from harness.stack import Stack
from tests.stack.history import every_read, make_history
from tests.support import Api, FakeModel

KEYS = {"EVALTRAIL_ADMIN_KEY": "sample-admin-key", "EVALTRAIL_SECRETS_KEY": "sample-secrets-key"}
# Else what the history deletes would be erased when the tests run a month later.
NEVER_ERASING = {"EVALTRAIL_UNDELETE_DAYS": "36500"}
TABLES = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname = ANY ($1)"
BACKUP = "log.backup"


async def save_tables(stack, archive):
    db = await asyncpg.connect(stack.state.database_url)
    for schema, table in await db.fetch(TABLES, JOURNAL_HOSTS):
        rows = io.BytesIO()
        await db.copy_from_table(table, schema_name=schema, output=rows)
        archive.writestr(f"tables/{schema}/{table}", rows.getvalue())
    await db.close()


def backup_in(archive):
    """Releases from before `evaltrail backup` kept each stream as a list of its messages."""
    if BACKUP in archive.namelist():
        return archive.read(BACKUP)
    writer, heads = BackupWriter(file := io.BytesIO()), {}
    for stream in zipfile.Path(archive, "streams/").iterdir():
        for stored in msgspec.msgpack.decode(stream.read_bytes(), type=list[Stored]):
            writer.add(stream.name, stored)
            heads[stream.name] = stored.sequence
    writer.finish(Manifest(datetime.now(UTC), "", heads, writer.count, ""))
    return file.getvalue()


async def load_tables(servers, archive):
    db = await asyncpg.connect(servers.settings.database_url)
    for schema in zipfile.Path(archive, "tables/").iterdir():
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
    await db.close()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(Path(folder, "data"), KEYS | NEVER_ERASING) as running,
        Api(running.url, running.admin_key) as api,
        FakeModel() as model,
        zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as kept,
    ):
        make_history(api, model)
        reads = every_read(api)
        del reads["traces"]  # They expire.
        kept.writestr("reads.json", json.dumps(reads))
        asyncio.run(save_tables(running, kept))
        running.command("backup", Path(folder, BACKUP)).check_returncode()
        kept.write(Path(folder, BACKUP), BACKUP)
