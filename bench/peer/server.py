"""Installing Phoenix, and running it on a PostgreSQL that is set up like ours."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from evaltrail.cli.local import programs, servers
from evaltrail.cli.local.ports import LOOPBACK, free_ports
from evaltrail.cli.local.supervisor import Child

ROOT = Path(__file__).parents[2]
_ENVIRONMENT = ROOT / ".venv-phoenix"
PYTHON = _ENVIRONMENT / "bin/python"
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_START_SECONDS_MAX = 300
# Whatever it can do without is off.
SETTINGS = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_HOST": LOOPBACK,
}


class Server(NamedTuple):
    url: str
    database_url: str
    pid: int
    start_seconds: float


def install() -> None:
    installed, wanted = _ENVIRONMENT / "installed", _REQUIREMENTS.read_text()
    if installed.exists() and installed.read_text() == wanted:
        return
    print(f"Installing Phoenix into {_ENVIRONMENT.name}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", _ENVIRONMENT], check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "-r", _REQUIREMENTS], check=True)
    # So that the start which is timed finds the files in memory, as ours does.
    subprocess.run([PYTHON, "-c", "import phoenix.server.main"], env=environment(), check=True)
    installed.write_text(wanted)


def environment() -> dict[str, str]:
    """Without the settings that could lead to somebody's real server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PHOENIX_", "OTEL_"))}
    return kept | SETTINGS | {"PHOENIX_WORKING_DIR": str(_ENVIRONMENT / "work")}


@contextlib.contextmanager
def _running(child: Child, log: Path) -> Iterator["subprocess.Popen[Any]"]:
    with (
        log.open("a") as file,
        subprocess.Popen(child.command, stdout=file, stderr=file, **child.options) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(child.stop_signal)


@contextlib.asynccontextmanager
async def phoenix_server(folder: Path, http: aiohttp.ClientSession) -> AsyncIterator[Server]:
    """Its start is timed as ours is: from an empty directory, with PostgreSQL's."""
    ports, password, log = free_ports(), secrets.token_hex(), folder / "phoenix.log"
    port, grpc_port, database_port = next(ports), next(ports), next(ports)
    url = f"http://{LOOPBACK}:{port}"
    database_url = f"postgresql://{servers.USER}:{password}@{LOOPBACK}:{database_port}/postgres"
    own = {
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(grpc_port),
        "PHOENIX_SQL_DATABASE_URL": database_url,
    }
    phoenix = Child("phoenix", [PYTHON.with_name("phoenix"), "serve"], {"env": environment() | own})
    program, started = programs.find(programs.POSTGRES), time.perf_counter()
    with (
        _running(phoenix, log) as process,
        _running(servers.postgres_child(program, folder / "peer", database_port, password), log),
    ):
        async with asyncio.timeout(_START_SECONDS_MAX):
            while not await _is_healthy(http, url):
                if process.poll() is not None:
                    raise RuntimeError(f"Phoenix did not start:\n{log.read_text()[-2000:]}")
                await asyncio.sleep(0.05)
        yield Server(url, database_url, process.pid, time.perf_counter() - started)


async def _is_healthy(http: aiohttp.ClientSession, url: str) -> bool:
    with contextlib.suppress(aiohttp.ClientConnectionError):
        async with http.get(f"{url}/healthz") as response:
            return response.ok
    return False
