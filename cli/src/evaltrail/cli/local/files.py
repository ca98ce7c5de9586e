"""The private files of a data directory."""

import fcntl
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evaltrail.cli.commands.options import Failure
from evaltrail.sdk.local import DataDirectory

_GLANCE_SECONDS = 0.5  # A client takes the lock for an instant, to see whether it is held.
_STOPPING_SECONDS_MAX = 30


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    """Readable by its owner alone, and whole or absent even after a power cut."""
    descriptor, name = tempfile.mkstemp(".new", f"{path.name}.", path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_private(path: Path, data: bytes) -> None:
    with private_file(path) as file:
        file.write(data)


def kept_secret(path: Path, prefix: str = "") -> str:
    if not path.exists():
        write_private(path, f"{prefix}{secrets.token_hex(24)}\n".encode())
    return path.read_text().strip()


def _take(lock: IO[bytes], seconds_max: float) -> bool:
    deadline = time.monotonic() + seconds_max
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return True
    return False


@contextmanager
def locked(directory: DataDirectory) -> Iterator[int]:
    """Own the directory. Yields a second lock, for the children to inherit.

    If `up` is killed its children take a moment to stop, and the next `up` must wait for them.
    """
    directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with directory.lock.open("ab") as own, (directory.path / "children.lock").open("ab") as shared:
        if not _take(own, _GLANCE_SECONDS):
            raise Failure(
                f"Evaltrail is already running in {directory.path}."
                " Use it, stop it, or choose another --data-dir"
            )
        directory.state.unlink(missing_ok=True)
        if not _take(shared, _STOPPING_SECONDS_MAX):
            raise Failure(f"processes of an earlier stack still hold {shared.name}; stop them")
        try:
            yield shared.fileno()
        finally:
            directory.state.unlink(missing_ok=True)
