"""A service's life: connect, start, report readiness, and stop gracefully on a signal."""

import asyncio
import gc
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

import uvloop
from nats.aio.client import Client

from evaltrail.api.v1 import audit_pb2, erasure_pb2, secrets_pb2
from evaltrail.core.audit.finding import EventFinder
from evaltrail.core.audit.stories import Stories
from evaltrail.core.audit.trail import Trail
from evaltrail.core.errors import Fatal
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.restores import RestoreMark
from evaltrail.core.log.streams import connect
from evaltrail.core.poller import Poller
from evaltrail.core.probes import Probes
from evaltrail.core.resealing import Resealing
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import SERVICE, STALE_SECONDS_MAX, Keyring
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.server import GRACE_SECONDS, Server
from evaltrail.core.settings import Settings
from evaltrail.core.store.erasing import Eraser
from evaltrail.core.store.journal_service import JournalService
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.store import Store
from evaltrail.core.telemetry import configure_logging, log
from evaltrail.core.tls import internal_certificates

_HEALTH_INTERVAL_SECONDS = 0.5


class Process:
    """What a service's `assemble` function builds on."""

    def __init__(
        self, name: str, settings: Settings, nats: Client, tasks: asyncio.TaskGroup
    ) -> None:
        self.name = name
        self.settings = settings
        self.nats = nats
        self.peers = Peers(settings)
        self.keyring = Keyring(nats, settings)
        self.server = Server(self.keyring, settings.memory_mb * MEGABYTE)
        self.resealing = Resealing(self.keyring)
        # When the process stops it unwinds `draining`, ends its RPCs, then unwinds `closing`.
        self.draining = AsyncExitStack()
        self.closing = AsyncExitStack()
        self._tasks = tasks
        self._needed: list[Poller] = []

    @property
    def own_call(self) -> Call:
        """For changes that the service makes by itself."""
        return Call(SERVICE, self.settings.service_key, "", self.keyring)

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If the work fails, the process stops."""
        task = self._tasks.create_task(work)
        self.closing.push_async_callback(_end, task)
        return task

    def keep_current(self, poller: Poller) -> None:
        """Run the poller. The process is ready only while it keeps succeeding."""
        self._needed.append(poller)
        self.in_background(poller.run())

    async def open_store(
        self, projections: Sequence[Projection], migrations: Sequence[str] = (), *, stories: Stories
    ) -> Store:
        store = await Store(self.settings, self.nats, self.name, projections, migrations).open()
        self.closing.callback(store.close)
        self.keep_current(store.following)
        trail = Trail(self.name, store, projections, stories)
        self.server.add(audit_pb2, "JournalService", JournalService(store), trail)
        self.server.add(erasure_pb2, "EventFinderService", EventFinder(store, trail, stories))
        return store

    def eraser_for(self, store: Store) -> Eraser:
        eraser = Eraser(store)
        self.in_background(eraser.sweeping.run())
        return eraser

    async def serve(self, assemble: Callable[["Process"], Awaitable[None]], probes: Probes) -> None:
        async with self.closing:
            self.closing.push_async_callback(self.peers.close)
            self.in_background(await RestoreMark(self.nats).give_way())
            await self.keyring.journal.create(self.settings.nats_replicas)
            self.keep_current(self.keyring.following)
            await self.keyring.following.first_success()  # It checks the secrets key.
            await assemble(self)
            self.server.add(secrets_pb2, "SecretsService", self.resealing)
            self.in_background(self.resealing.polling.run())
            # Bulk work makes many short-lived objects, and no cycles worth looking for so often.
            gc.freeze()
            gc.set_threshold(20_000)
            certificates = internal_certificates(self.settings)
            await self.server.start(self.settings.host, self.settings.grpc_port, certificates)
            self.closing.push_async_callback(self.server.stop)
            async with self.draining:
                await self._report_health(probes)

    async def _report_health(self, probes: Probes) -> None:
        for poller in self._needed:
            await poller.first_success()
        log.info("ready")
        try:
            while True:
                probes.is_ready = all(each.age_seconds < STALE_SECONDS_MAX for each in self._needed)
                await self.server.set_serving(probes.is_ready)
                await asyncio.sleep(_HEALTH_INTERVAL_SECONDS)
        finally:
            probes.is_ready = False


async def _end(task: asyncio.Task[None]) -> None:
    """nats-py can swallow a cancellation, and the process would then never stop."""
    while task.cancel():
        await asyncio.wait([task], timeout=GRACE_SECONDS)


def run_service(
    name: str, settings: Settings, assemble: Callable[[Process], Awaitable[None]]
) -> None:
    configure_logging(name, settings.log_level)
    # While a thread parses a file, a small request waits this long at each of its many steps.
    sys.setswitchinterval(0.0002)
    if settings.tls_ca and not settings.tls_cert:
        raise Fatal("with EVALTRAIL_TLS_CA, a service needs EVALTRAIL_TLS_CERT")
    try:
        uvloop.run(_run_until_signal(name, settings, assemble))
    except* Fatal as failures:
        raise failures.exceptions[0] from None
    log.info("stopped")


async def _run_until_signal(
    name: str, settings: Settings, assemble: Callable[[Process], Awaitable[None]]
) -> None:
    probes = Probes()
    probes.listen(settings.host, settings.metrics_port)

    async def serve(tasks: asyncio.TaskGroup) -> None:
        nats = await connect(settings)
        try:
            await Process(name, settings, nats, tasks).serve(assemble, probes)
        finally:
            await nats.close()

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(serve(tasks))
        beating = tasks.create_task(probes.beat())
        await stop.wait()
        serving.cancel()
        beating.cancel()
