"""Starting the whole stack, doing something with it, and stopping it."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable

import aiohttp
import click
import msgspec

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.commands.serving import SERVICES
from evaltrail.cli.local import programs, servers
from evaltrail.cli.local.files import kept_secret, locked, write_private
from evaltrail.cli.local.ports import LOOPBACK, free_ports, require_free
from evaltrail.cli.local.secrets_files import SecretsFiles
from evaltrail.cli.local.supervisor import Child, Supervisor
from evaltrail.core.settings import DEFAULT_HTTP_PORT, read_settings, without_tls
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.local import DataDirectory, RunningStack
from evaltrail.sdk.transport import EvaltrailError

# Each group stops before those that it calls.
STOP_ORDER = (
    ("gateway", "worker", "scheduler"),
    ("trace",),
    ("experiment",),
    ("dataset",),
    ("nats", "postgres"),
)
# By default glibc gives a large reply's memory back at once, and faulting it in again for the next
# takes a third of that reply's time.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
_READY_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 15

Step = Callable[[RunningStack], Awaitable[None]]


async def announce(stack: RunningStack) -> None:
    click.echo(f"Evaltrail is ready at {stack.url}")
    async with AsyncClient(stack.url, stack.admin_key) as client:
        with contextlib.suppress(EvaltrailError):  # The first key may have been revoked.
            click.echo(f"Sign in, once: {await client.sign_in_link()}")


async def until_stopped(_stack: RunningStack) -> None:
    click.echo("Use the evaltrail command from another terminal. Ctrl-C stops everything.")
    await asyncio.Event().wait()


def run_stack(directory: DataDirectory, port: int | None, *steps: Step) -> None:
    """Run the steps once the stack is ready. It stops after the last one, or on a signal."""
    try:
        with locked(directory) as lock:
            port = DEFAULT_HTTP_PORT if port is None else port
            require_free(port)
            asyncio.run(_LocalStack(directory, port, lock).run(steps))
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise Failure(f"{error}. Choose another --data-dir") from None


class _LocalStack:
    def __init__(self, directory: DataDirectory, port: int, lock: int) -> None:
        self._directory = directory
        self._nats, self._postgres = programs.find(programs.NATS), programs.find(programs.POSTGRES)
        free = (each for each in free_ports() if each != port)
        self._nats_port, self._postgres_port = next(free), next(free)
        self._ports = {name: (next(free), next(free)) for name in SERVICES}
        self._password = kept_secret(directory.path / "servers.key")
        addresses = {name: f"{LOOPBACK}:{grpc}" for name, (grpc, _) in self._ports.items()}
        port = port or next(free)
        url = f"http://{LOOPBACK}:{port}"
        self._environment = {
            "EVALTRAIL_PUBLIC_URL": url,
            **without_tls(os.environ),
            "EVALTRAIL_ADMIN_KEY": os.environ.get("EVALTRAIL_ADMIN_KEY") or self._kept_admin_key(),
            **SecretsFiles(directory).environment(),
            "EVALTRAIL_NATS_URL": servers.nats_url(self._nats_port, self._password),
            "EVALTRAIL_NATS_REPLICAS": "1",
            "EVALTRAIL_DATABASE_URL": servers.database_url(self._postgres_port, self._password),
            "EVALTRAIL_HOST": LOOPBACK,
            "EVALTRAIL_HTTP_PORT": str(port),
            **{f"EVALTRAIL_{name.upper()}_ADDRESS": at for name, at in addresses.items()},
        }
        settings = read_settings(self._environment)
        self._state = RunningStack(
            url=url,
            grpc=addresses,
            metrics={
                name: f"http://{LOOPBACK}:{at}/metrics" for name, (_, at) in self._ports.items()
            },
            processes={},
            admin_key=settings.admin_key,
            service_key=settings.service_key,
            nats_url=settings.nats_url,
            database_url=settings.database_url,
        )
        self._supervisor = Supervisor(directory.path / "logs", lock, self._save_state)

    def _kept_admin_key(self) -> str:
        path = self._directory.path / "admin.key"
        is_new, key = not path.exists(), kept_secret(path, "et_")
        click.echo(
            f"Admin key: {key} (kept in {path})" if is_new else f"Admin key: in {path}", err=True
        )
        return key

    def _save_state(self) -> None:
        if self._supervisor.has_been_ready:
            self._state.processes = self._supervisor.pids
            write_private(self._directory.state, msgspec.json.encode(self._state))

    async def run(self, steps: tuple[Step, ...]) -> None:
        async def work() -> None:
            await self._start()
            for step in steps:
                await step(self._state)

        async with self._supervisor.supervising(STOP_ORDER):
            working = asyncio.create_task(work())
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, working.cancel)
            with contextlib.suppress(asyncio.CancelledError):
                await working

    async def _start(self) -> None:
        path, keep = self._directory.path, self._supervisor.keep
        keep(servers.nats_child(self._nats, path / "nats", self._nats_port, self._password))
        for name, (grpc_port, metrics_port) in self._ports.items():
            own = {
                "EVALTRAIL_GRPC_PORT": str(grpc_port),
                "EVALTRAIL_METRICS_PORT": str(metrics_port),
            }
            command = [sys.executable, "-P", "-m", "evaltrail.cli", "serve", name]
            keep(Child(name, command, {"env": _ALLOCATOR | self._environment | own}))
        postgres = (self._postgres, path / "postgres", self._postgres_port, self._password)
        keep(await asyncio.to_thread(servers.postgres_child, *postgres))
        notice = f"Still starting, perhaps replaying the log. See {path / 'logs'}"
        reminder = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, _aside, notice)
        await self._wait_until_ready()
        reminder.cancel()
        self._supervisor.has_been_ready = True
        self._save_state()

    async def _wait_until_ready(self) -> None:
        async with aiohttp.ClientSession() as session:
            while True:
                self._supervisor.check()
                with contextlib.suppress(aiohttp.ClientError):
                    async with session.get(f"{self._state.url}/readyz") as response:
                        if response.ok:
                            return
                await asyncio.sleep(_READY_POLL_SECONDS)


def _aside(text: str) -> None:
    click.echo(text, err=True)
