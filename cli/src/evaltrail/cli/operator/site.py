"""Finding the installation that a command is for, and reaching its servers."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import asyncpg
import msgspec
import structlog
from nats.aio.client import Client

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local import programs, servers
from evaltrail.cli.local.files import kept_secret, locked
from evaltrail.cli.local.ports import free_ports
from evaltrail.cli.local.secrets_files import SECRETS_KEY, SecretsFiles
from evaltrail.cli.local.supervisor import Supervisor
from evaltrail.cli.operator.reading import patiently
from evaltrail.core.errors import Fatal
from evaltrail.core.log.restores import RestoreMark
from evaltrail.core.log.streams import connect
from evaltrail.core.outages import OUTAGES, outlasting
from evaltrail.core.settings import Settings, read_settings, without_tls
from evaltrail.core.tls import internal_certificates
from evaltrail.sdk.local import DataDirectory

CONNECT_SECONDS_MAX = 15
# NATS reads all its files when it starts after a crash.
_START_SECONDS_MAX = 600
_PAUSE_SECONDS = 0.05

T = TypeVar("T")


class Servers(NamedTuple):
    """An installation's NATS, and the settings that lead to its PostgreSQL."""

    settings: Settings
    nats: Client

    async def require_no_restore(self) -> None:
        if await patiently(RestoreMark(self.nats).exists)():
            raise Failure("a restore is under way here, or was interrupted; finish it first")


class Site:
    """A cluster, if EVALTRAIL_NATS_URL is set and no directory is named. Else a local stack."""

    def __init__(self, data_dir: Path | None) -> None:
        self.directory = DataDirectory(data_dir)
        self.is_cluster = data_dir is None and bool(os.environ.get("EVALTRAIL_NATS_URL"))
        self.running = None if self.is_cluster else self.directory.running_stack()

    def require_data(self) -> None:
        if not self.is_cluster and not (self.directory.path / "nats").is_dir():
            raise Failure(f"there is no Evaltrail data in {self.directory.path}")

    @property
    def settings(self) -> Settings:
        """A local stack's lack its servers' addresses, and the secrets key if it is not at hand."""
        try:
            if self.is_cluster:
                settings = read_settings()
                internal_certificates(settings)  # Unusable files are reported here.
                return settings
            files = SecretsFiles(self.directory)
            given = {**os.environ, **(files.environment() if files.current.exists() else {})}
            key = given.get(SECRETS_KEY, "")
            settings = read_settings({**without_tls(given), SECRETS_KEY: "absent"})
        except (Fatal, OSError) as error:
            raise Failure(error) from None
        return msgspec.structs.replace(settings, secrets_key=key, nats_replicas=1)

    def run(self, work: Callable[[Servers], Awaitable[T]], *, with_tables: bool = True) -> T:
        """Of a stopped stack only the servers are started, so that nothing is appended."""

        async def reach_and_work() -> T:
            task = asyncio.current_task()
            assert task
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
            async with self._reached(with_tables) as reached:
                return await work(reached)

        # The command reports for itself, and its standard output may be JSON.
        structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
        try:
            return asyncio.run(reach_and_work())
        except asyncio.CancelledError:
            raise Failure("stopped by a signal") from None
        except Fatal as error:
            raise Failure(error) from None
        except (*OUTAGES, asyncpg.PostgresError) as error:
            raise Failure(f"{type(error).__name__}: {error}") from None

    @asynccontextmanager
    async def _reached(self, with_tables: bool) -> AsyncIterator[Servers]:
        settings = self.settings
        async with AsyncExitStack() as closing:
            if self.running:
                if not self.running.nats_url:
                    raise Failure("an earlier release started this stack; stop it first")
                settings = msgspec.structs.replace(
                    settings, nats_url=self.running.nats_url, database_url=self.running.database_url
                )
            elif not self.is_cluster:
                settings = await closing.enter_async_context(self._started(settings, with_tables))
            if with_tables and not settings.database_url:
                raise Failure("EVALTRAIL_DATABASE_URL is not set")
            try:
                nats = await asyncio.wait_for(connect(settings), CONNECT_SECONDS_MAX)
            except TimeoutError:
                raise Failure(
                    "NATS cannot be reached, or refuses the login. Check EVALTRAIL_NATS_URL"
                    + (" and EVALTRAIL_TLS_*" if settings.tls_ca else "")
                ) from None
            closing.push_async_callback(nats.close)
            yield Servers(settings, nats)

    @asynccontextmanager
    async def _started(self, settings: Settings, with_tables: bool) -> AsyncIterator[Settings]:
        path, ports = self.directory.path, free_ports()
        with locked(self.directory) as lock:
            password, nats_port, port = kept_secret(path / "servers.key"), next(ports), next(ports)
            settings = msgspec.structs.replace(
                settings,
                nats_url=servers.nats_url(nats_port, password),
                database_url=servers.database_url(port, password),
            )
            supervisor = Supervisor(path / "logs", lock, lambda: None)
            async with supervisor.supervising([("nats", "postgres")]):
                nats = programs.find(programs.NATS)
                supervisor.keep(servers.nats_child(nats, path / "nats", nats_port, password))
                if with_tables:
                    postgres = (programs.find(programs.POSTGRES), path / "postgres", port, password)
                    supervisor.keep(await asyncio.to_thread(servers.postgres_child, *postgres))
                await _until_answering(supervisor, settings, with_tables)
                yield settings


@outlasting(_START_SECONDS_MAX, _PAUSE_SECONDS)
async def _until_answering(supervisor: Supervisor, settings: Settings, with_tables: bool) -> None:
    supervisor.check()
    await (await asyncio.wait_for(connect(settings), 1)).close()
    if with_tables:
        await (await asyncpg.connect(settings.database_url)).close()
