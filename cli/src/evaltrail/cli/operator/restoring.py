"""Filling an empty stack from a backup."""

import asyncio
import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg
from nats.js.errors import NotFoundError

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.operator.backup_file import Backup
from evaltrail.cli.operator.reading import WINDOW_MESSAGES, Log, patiently, windows
from evaltrail.cli.operator.site import Servers, Site
from evaltrail.cli.output import print_result
from evaltrail.core.errors import Fatal
from evaltrail.core.log.content import Content
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.restores import RestoreMark
from evaltrail.core.log.streams import Entity, Stored, Stream
from evaltrail.core.rpc.keyring import ACCESS, ACCESS_SERVICE, SERVICE, require_secrets_key
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.core.store.sql import Db, load_queries
from evaltrail.events.v1.access_pb2 import SecretsKeyAdopted
from evaltrail.events.v1.envelope_pb2 import Envelope
from evaltrail.sdk.progress import progress_bar

STOP_SECONDS_MAX = 30
_WRITE_SECONDS_MAX = 60
_PAUSE_SECONDS = 0.1
# NATS cannot skip a sequence, so these stand in for erased messages, and are then purged.
_GAP = Entity("gap", "all")

SQL = load_queries(__package__)


def restore_from(path: Path, data_dir: Path | None, as_json: bool) -> None:
    site = Site(data_dir)
    if not path.is_file():
        raise Failure(f"{path} is not a regular file")
    with path.open("rb") as file:
        backup = Backup(file)
        if not backup.manifest.count:  # Restoring it would only drop the tables.
            raise Failure(f"{path} is the backup of an empty log; use another")
        _require_key(site, backup)
        site.run(lambda servers: restore(servers, backup))
    manifest = backup.manifest
    print_result(
        {"file": str(path), "time": manifest.time, "messages": manifest.count},
        as_json,
        f"Restored the log as it was at {manifest.time:%Y-%m-%d %H:%M:%S} UTC."
        " The services make their tables from it when they start.",
    )


def _require_key(site: Site, backup: Backup) -> None:
    def access_envelopes() -> Iterator[Envelope]:
        given = Envelope()  # The key that the log records, if any, comes later and outranks it.
        given.entries.add().event.Pack(
            SecretsKeyAdopted(fingerprint=backup.manifest.key_fingerprint)
        )
        yield given
        for part in backup.messages():
            if part.stream == f"evaltrail-{ACCESS_SERVICE}-journal":
                own = (stored for stored in part.messages if stored.entity == ACCESS)
                yield from (Envelope.FromString(stored.data) for stored in own)

    settings = site.settings
    if not settings.secrets_key:
        raise Failure(
            "a restore needs the secrets key of the data."
            f" Copy its secrets.key into {site.directory.path}, or set EVALTRAIL_SECRETS_KEY."
            " If it is lost, set that to a new one"
        )
    try:
        require_secrets_key(settings, access_envelopes())
    except Fatal as error:
        raise Failure(error) from None
    if site.running and site.running.service_key != settings.service_key:
        raise Failure("this stack was started with another secrets key; stop it first")


async def restore(servers: Servers, backup: Backup) -> None:
    log, mark = Log(servers.nats), RestoreMark(servers.nats)
    jetstream = servers.nats.jetstream(timeout=_WRITE_SECONDS_MAX)
    if unknown := backup.manifest.heads.keys() - {stream.name for stream in log.streams}:
        raise Failure(f"this release does not know {min(unknown)}; restore with a later one")
    db = await asyncpg.connect(servers.settings.database_url)
    try:
        if not await db.fetchval("SELECT pg_try_advisory_lock(hashtext('evaltrail restore'))"):
            raise Failure("another restore is under way here")
        if await patiently(mark.has_begun)():
            await _stop_services(mark, db)
        else:
            try:
                await _require_empty(log)
                await patiently(mark.declare)(servers.settings.nats_replicas)
                await _stop_services(mark, db)
                await _require_empty(log)  # A write may have come while they were stopping.
            except BaseException:
                with contextlib.suppress(NotFoundError):
                    await jetstream.delete_stream(mark.name)
                raise
            await mark.begin()
        await db.execute(f"DROP SCHEMA IF EXISTS {', '.join(JOURNAL_HOSTS)} CASCADE")
        for stream in log.streams:
            with contextlib.suppress(NotFoundError):
                await jetstream.delete_stream(stream.name)
        await _fill(servers, log, backup)
        await jetstream.delete_stream(mark.name)
    finally:
        db.terminate()


async def _require_empty(log: Log) -> None:
    """What the gateway writes by itself when it first starts does not count."""
    access = log.journals[ACCESS_SERVICE]
    for stream in log.streams:
        if await stream.exists() and (head := await stream.head()):
            async for window in windows(stream, 0, head):
                if stream is not access or not all(map(_is_bootstrap, window)):
                    raise Failure(
                        f"this stack has data, in {stream.name}."
                        " A restore fills only an empty one, such as a new --data-dir"
                    )


def _is_bootstrap(stored: Stored) -> bool:
    return all(entry.actor.id == SERVICE.id for entry in Envelope.FromString(stored.data).entries)


async def _stop_services(mark: RestoreMark, db: Db) -> None:
    """They hold keys and positions in memory, so none may outlive the log that it read."""
    for _ in range(int(STOP_SECONDS_MAX / _PAUSE_SECONDS)):
        await mark.stop_services()
        await asyncio.sleep(_PAUSE_SECONDS)
        if not (connected := await db.fetch(SQL["list_clients"])):
            return
    raise Failure(
        f"the database is still in use by {', '.join(name for (name,) in connected)}."
        " Stop them, and check that EVALTRAIL_DATABASE_URL is this stack's"
    )


async def _fill(servers: Servers, log: Log, backup: Backup) -> None:
    fillings = {stream.name: _Filling(servers, stream) for stream in log.streams}
    # NATS counts a span's age from the restore, so it would keep these for too long.
    expired = datetime.now(UTC) - timedelta(days=servers.settings.trace_retention_days)
    with progress_bar() as bar:
        task = bar.add_task("Restoring", total=backup.manifest.count)
        for part in backup.messages():
            for stored in part.messages:
                if not (part.stream == log.spans.name and stored.time and stored.time < expired):
                    await fillings[part.stream].add(stored)
            await fillings[part.stream].flush()
            bar.advance(task, len(part.messages))
    for name, filling in fillings.items():
        await filling.finish(backup.manifest.heads.get(name, 0))


class _Filling:
    """Makes a stream again with the same sequences, since those are how messages name others."""

    def __init__(self, servers: Servers, stream: Stream) -> None:
        self._stream = stream
        self._replicas = servers.settings.nats_replicas
        self._jetstream = servers.nats.jetstream(timeout=_WRITE_SECONDS_MAX)
        self._next = 0
        self._waiting: list[Stored] = []
        self._has_gaps = False

    async def add(self, stored: Stored) -> None:
        await self._skip_to(stored.sequence)
        await self._queue(stored)

    async def finish(self, head: int) -> None:
        await self._skip_to(head + 1)
        await self.flush()
        if self._has_gaps:
            gaps = self._stream.subject(_GAP)
            await self._jetstream.purge_stream(self._stream.name, subject=gaps)
        if await self._stream.head() != head:
            raise self._disturbed()

    async def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        stored_at = await asyncio.gather(
            *(self._jetstream.publish(each.subject, each.data) for each in waiting)
        )
        if [ack.seq for ack in stored_at] != [each.sequence for each in waiting]:
            raise self._disturbed()

    async def _skip_to(self, sequence: int) -> None:
        if not self._next:
            await self._create(sequence)
        while self._next < sequence:
            self._has_gaps = True
            await self._queue(Stored(self._stream.subject(_GAP), self._next))

    async def _create(self, first: int) -> None:
        """Not with the setting `first_seq`: NATS 2.10 empties such a stream when it restarts."""
        stream = self._stream
        if isinstance(stream, Journal | Content):
            await stream.create(self._replicas)
        else:
            await stream.declare(self._replicas)
            if first > 1:  # Far too many spans may have expired to stand in for each.
                await patiently(self._jetstream.purge_stream)(stream.name, seq=first)
        self._next = await patiently(stream.head)() + 1

    async def _queue(self, stored: Stored) -> None:
        self._waiting.append(stored)
        self._next += 1
        if len(self._waiting) == WINDOW_MESSAGES:
            await self.flush()

    def _disturbed(self) -> Failure:
        return Failure(f"{self._stream.name} did not take the messages in order; restore again")
