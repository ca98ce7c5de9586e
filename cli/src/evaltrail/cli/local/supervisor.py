"""Keeps child processes running, and leaves none behind."""

import asyncio
import contextlib
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

STOP_SECONDS_MAX = 20
_FIRST_PAUSE_SECONDS, _PAUSE_SECONDS_MAX = 0.1, 5
_STEADY_SECONDS = 10
_FAILED_STARTS_MAX = 4
_LOG_TAIL_LINES = 5


class Child(NamedTuple):
    name: str
    command: Sequence[str | Path]
    options: dict[str, Any]
    stop_signal: int = signal.SIGTERM


class Supervisor:
    def __init__(self, logs: Path, lock: int, on_change: Callable[[], None]) -> None:
        self._logs = logs
        self._lock = lock
        self._on_change = on_change
        self._group = 0
        self._running: dict[str, tuple[Child, asyncio.subprocess.Process]] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._stopping = False
        # Once the stack has been ready, a child is restarted however often it fails.
        self.has_been_ready = False

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, (_, process) in self._running.items()}

    @contextlib.asynccontextmanager
    async def supervising(self, stop_order: Iterable[Iterable[str]]) -> AsyncIterator[None]:
        self._logs.mkdir(mode=0o700, exist_ok=True)
        # The children's group is not the terminal's, so Ctrl-C reaches only us. Its leader waits
        # for our end of a pipe to close, and so stops them even if we are killed outright.
        guardian = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", "read _; kill -INT 0", stdin=asyncio.subprocess.PIPE, process_group=0
        )
        self._group = guardian.pid
        try:
            yield
        finally:
            self._stopping = True
            for names in stop_order:
                await asyncio.gather(*map(self._stop, names))
            for keeper in self._keepers:
                keeper.cancel()
            await asyncio.gather(*self._keepers, return_exceptions=True)
            await guardian.communicate(b"\n")

    def keep(self, child: Child) -> None:
        log = self._log_of(child)
        if log.exists():
            log.replace(log.with_suffix(".previous.log"))
        self._keepers.append(asyncio.create_task(self._keep(child)))

    def check(self) -> None:
        """Raise the reason, if a child has been given up."""
        for keeper in self._keepers:
            if keeper.done():
                keeper.result()

    def _log_of(self, child: Child) -> Path:
        return self._logs / f"{child.name}.log"

    async def _keep(self, child: Child) -> None:
        failures, log = 0, self._log_of(child)
        options = {**child.options, "pass_fds": [self._lock, *child.options.get("pass_fds", ())]}
        while not self._stopping:
            started = time.monotonic()
            with log.open("ab") as output:
                process = await asyncio.create_subprocess_exec(
                    *child.command,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=self._group,
                    **options,
                )
            self._running[child.name] = child, process
            self._on_change()
            code = await process.wait()
            if self._stopping:
                return
            failures = 1 if time.monotonic() - started > _STEADY_SECONDS else failures + 1
            if self.has_been_ready:
                click.echo(f"{child.name} ended with {code}; restarting it. See {log}", err=True)
            elif failures == _FAILED_STARTS_MAX:
                tail = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:])
                raise click.ClickException(f"{child.name} cannot start. {log} ends:\n{tail}")
            await asyncio.sleep(
                min(_FIRST_PAUSE_SECONDS * 2 ** min(failures, 10), _PAUSE_SECONDS_MAX)
            )

    async def _stop(self, name: str) -> None:
        if name not in self._running:
            return
        child, process = self._running[name]
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(child.stop_signal)
            try:
                await asyncio.wait_for(process.wait(), STOP_SECONDS_MAX)
            except TimeoutError:
                process.kill()
                await process.wait()
