"""Three NATS nodes, PostgreSQL and the services' replicas, all children of the drill."""

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from evaltrail.cli.local import programs, servers
from evaltrail.cli.local.files import locked
from evaltrail.cli.local.ports import LOOPBACK, free_ports
from evaltrail.cli.local.stack import STOP_ORDER
from evaltrail.cli.local.supervisor import Child, Supervisor
from evaltrail.core.rpc.peers import open_channel
from evaltrail.sdk.local import DataDirectory
from harness.stack import EVALTRAIL, clean_environment

REPLICAS = {
    "nats": 3,
    "postgres": 1,
    "gateway": 1,
    "dataset": 2,
    "experiment": 2,
    "worker": 2,
    "scheduler": 1,
    "trace": 1,
}
STALL_SECONDS = 4
# Generous, since only a hang should fail a drill on a slow machine.
PATIENCE_SECONDS = 600
_POLL_SECONDS = 0.05


def replicas_of(*roles: str) -> list[str]:
    return [f"{role}-{number}" for role in roles for number in range(1, REPLICAS[role] + 1)]


_SERVICES = replicas_of(*(role for role in REPLICAS if role not in ("nats", "postgres")))


class Cluster:
    def __init__(self, path: Path, lock: int) -> None:
        self._path, self._ports = path, free_ports()
        self._password, self.admin_key = secrets.token_hex(), secrets.token_hex()
        self._login = f"{servers.USER}:{self._password}@{LOOPBACK}"
        self._port_of = {name: next(self._ports) for name in replicas_of(*REPLICAS)}
        self._supervisor = Supervisor(path / "logs", lock, self._note_starts)
        self._started = defaultdict[str, set[int]](set)
        self._ended = set[int]()
        http_port = next(self._ports)
        self.url = f"http://{LOOPBACK}:{http_port}"
        self.environment = {
            **clean_environment(),
            "EVALTRAIL_ADMIN_KEY": self.admin_key,
            "EVALTRAIL_SECRETS_KEY": secrets.token_hex(),
            "EVALTRAIL_NATS_URL": self._addresses("nats", f"nats://{self._login}"),
            "EVALTRAIL_NATS_REPLICAS": str(REPLICAS["nats"]),
            "EVALTRAIL_DATABASE_URL": servers.database_url(
                self._port_of["postgres-1"], self._password
            ),
            "EVALTRAIL_HTTP_PORT": str(http_port),
            "EVALTRAIL_STALL_SECONDS": str(STALL_SECONDS),
            **{
                f"EVALTRAIL_{role.upper()}_ADDRESS": f"ipv4:{self._addresses(role, LOOPBACK)}"
                for role in map(role_of, _SERVICES)
            },
        }

    def _addresses(self, role: str, host: str) -> str:
        return ",".join(f"{host}:{self._port_of[name]}" for name in replicas_of(role))

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, path: Path) -> AsyncIterator["Cluster"]:
        with locked(DataDirectory(path)) as lock:
            cluster = cls(path, lock)
            async with cluster._supervisor.supervising(replicas_of(*r) for r in STOP_ORDER):
                await cluster._start()
                yield cluster

    async def _start(self) -> None:
        """All at once, as an orchestrator would: services meet a cluster that is still forming."""
        keep, program = self._supervisor.keep, programs.find(programs.NATS)
        routes = {name: next(self._ports) for name in replicas_of("nats")}
        for name, port in routes.items():
            cluster = {
                "name": "drill",
                "pool_size": -1,
                "listen": f"{LOOPBACK}:{port}",
                "authorization": {"user": servers.USER, "password": self._password},
                "routes": [
                    f"nats://{self._login}:{each}" for each in routes.values() if each != port
                ],
            }
            place = self._path / name, self._port_of[name], self._password
            node = servers.nats_child(program, *place, server_name=name, cluster=cluster)
            keep(node._replace(name=name))
        for name in _SERVICES:
            own = {
                "EVALTRAIL_GRPC_PORT": str(self._port_of[name]),
                "EVALTRAIL_METRICS_PORT": str(next(self._ports)),
            }
            keep(Child(name, [*EVALTRAIL, "serve", role_of(name)], {"env": self.environment | own}))
        program = programs.find(programs.POSTGRES)
        place = self._path / "postgres", self._port_of["postgres-1"], self._password
        postgres = await asyncio.to_thread(servers.postgres_child, program, *place)
        self._database = self._path / "postgres" / str(program.version[0])
        await _run("cp", "-a", self._database, self._path / "empty-database")
        keep(postgres._replace(name="postgres-1"))
        await self.until_ready()
        self._supervisor.has_been_ready = True

    async def until_ready(self) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            for name in _SERVICES:
                async with open_channel(f"{LOOPBACK}:{self._port_of[name]}") as channel:
                    while not await _is_serving(channel):
                        self._supervisor.check()
                        await asyncio.sleep(_POLL_SECONDS)

    def _note_starts(self) -> None:
        for name, pid in self._supervisor.pids.items():
            self._started[name].add(pid)

    def crashes(self) -> dict[str, int]:
        """How often each service has ended with no signal from the drill."""
        expected = self._ended | set(self._supervisor.pids.values())
        return {name: len(ids) for name in _SERVICES if (ids := self._started[name] - expected)}

    async def freeze(self, name: str) -> list[psutil.Process]:
        """SIGSTOP the process and its children, once it has been restarted if need be."""
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(self._supervisor.pids[name])
                # The id of one that has ended may since have gone to a stranger.
                if process.ppid() == os.getpid() and process.pid not in self._ended:
                    process.suspend()  # First, so that it starts no further child.
                    family = [process, *process.children(recursive=True)]
                    send(family, signal.SIGSTOP)
                    return family
            await asyncio.sleep(_POLL_SECONDS)

    async def kill(self, name: str) -> None:
        family = await self.freeze(name)
        self._ended.add(family[0].pid)
        send(family, signal.SIGKILL)

    async def wipe_database(self) -> None:
        """PostgreSQL comes back with the files that it had before any service connected."""
        fresh, lost = self._database.with_name("fresh"), self._database.with_name("lost")
        await _run("rm", "-rf", lost)
        await _run("cp", "-a", self._path / "empty-database", fresh)
        family = await self.freeze("postgres-1")
        self._database.rename(lost)
        fresh.rename(self._database)
        self._ended.add(family[0].pid)
        send(family[:1], signal.SIGQUIT)  # Unlike SIGKILL, it lets go of its shared memory.
        send(family, signal.SIGCONT)

    async def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return await asyncio.to_thread(
            subprocess.run,
            [*EVALTRAIL, *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
        )


def role_of(name: str) -> str:
    return name.partition("-")[0]


def send(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def _run(*command: str | Path) -> None:
    await asyncio.to_thread(subprocess.check_call, command)


async def _is_serving(channel: grpc.aio.Channel) -> bool:
    with contextlib.suppress(grpc.aio.AioRpcError):
        check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
        reply = await check(health_pb2.HealthCheckRequest())
        return bool(reply.status == reply.SERVING)
    return False
