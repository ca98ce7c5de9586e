"""A stack started by `evaltrail up`, as a user would start it."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

import httpx
import psutil

from evaltrail.sdk.local import DataDirectory, RunningStack

EVALTRAIL = (sys.executable, "-m", "evaltrail.cli")

T = TypeVar("T")


def eventually(probe: Callable[[], T | None], seconds: float = 60) -> T:
    """The probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {probe}")
        time.sleep(0.02)
    return result


def clean_environment() -> dict[str, str]:
    """Without the settings that could lead a command to somebody's real server or branch."""
    prefixes = ("EVALTRAIL_", "GITHUB_", "CI_")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


class Stack:
    def __init__(self, path: Path, environment: Mapping[str, str] = {}) -> None:
        self.directory = DataDirectory(path)
        self.environment = {**clean_environment(), "EVALTRAIL_DATA_DIR": str(path), **environment}

    def __enter__(self) -> Self:
        command = [*EVALTRAIL, "up", "--port", "0"]
        self.up = subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)
        try:
            eventually(lambda: self.up.poll() is not None or self.directory.running_stack())
            self.url, self.admin_key = self.state.url, self.state.admin_key
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.up.terminate()
        self.up.wait()

    @property
    def state(self) -> RunningStack:
        if state := self.directory.running_stack():
            return state
        raise RuntimeError(f"the stack is not running; see {self.directory.path / 'logs'}")

    def process(self, name: str) -> psutil.Process:
        return psutil.Process(self.state.processes[name])

    @property
    def service_environment(self) -> dict[str, str]:
        """What a further replica needs, and the way to NATS and PostgreSQL."""
        return self.process("gateway").environ()

    def is_ready(self) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False).is_success
        return False

    def kill(self, name: str) -> None:
        """kill -9 the process, and wait until it has been replaced."""
        victim = self.process(name)
        victim.kill()
        eventually(lambda: self.state.processes[name] != victim.pid)
        eventually(self.is_ready)

    def command(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [*EVALTRAIL, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, input="", capture_output=True, text=True
        )
