"""The data directory of a local stack, and what it tells clients."""

import fcntl
import os
from pathlib import Path

import msgspec
import platformdirs


class RunningStack(msgspec.Struct, rename="camel"):
    url: str
    grpc: dict[str, str]
    metrics: dict[str, str]
    processes: dict[str, int]
    admin_key: str
    service_key: str
    nats_url: str = ""
    database_url: str = ""


class DataDirectory:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = (
            path or os.environ.get("EVALTRAIL_DATA_DIR") or platformdirs.user_data_dir("evaltrail")
        )
        self.path = Path(chosen).expanduser().absolute()
        self.lock = self.path / "up.lock"  # Held while `evaltrail up` runs.
        self.state = self.path / "stack.json"

    def running_stack(self) -> RunningStack | None:
        try:
            with self.lock.open("rb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return msgspec.json.decode(self.state.read_bytes(), type=RunningStack)
        except (FileNotFoundError, NotADirectoryError):
            pass
        return None
