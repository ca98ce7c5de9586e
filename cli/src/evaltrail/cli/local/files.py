"""The private files of a data directory."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evaltrail.cli.commands.options import Failure
from evaltrail.sdk.local import DataDirectory

_GLANCE_SECONDS = 0.5  # A client takes the lock for an instant, to see whether it is held.
_STOPPING_SECONDS_MAX = 30


def write_private(path: Path, data: bytes) -> None:
    """Readable by its owner alone, and whole or absent even after a power cut."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def kept_secret(path: Path, prefix: str = "") -> str:
    if not path.exists():
        write_private(path, f"{prefix}{secrets.token_hex(24)}\n".encode())
    return path.read_text().strip()


def _is_alive(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except (ValueError, ProcessLookupError):
        return False
    return True


@contextmanager
def locked(directory: DataDirectory) -> Iterator[int]:
    """Yields the lock's descriptor, for the children to inherit."""
    directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with directory.lock.open("a+") as lock:
        started = time.monotonic()
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                # If the owner was killed, its children are on their way out.
                owner = directory.lock.read_text()
                patience = _GLANCE_SECONDS if _is_alive(owner) else _STOPPING_SECONDS_MAX
                if time.monotonic() - started > patience:
                    raise Failure(
                        f"Evaltrail is already running in {directory.path} (pid {owner})."
                        " Use it, stop it, or choose another --data-dir"
                    ) from None
                time.sleep(0.05)
        directory.state.unlink(missing_ok=True)
        directory.lock.write_text(str(os.getpid()))
        try:
            yield lock.fileno()
        finally:
            directory.state.unlink(missing_ok=True)
