"""How NATS and PostgreSQL are set up and started."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

import msgspec

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.files import write_private
from evaltrail.cli.local.ports import LOOPBACK
from evaltrail.cli.local.programs import Program
from evaltrail.cli.local.supervisor import Child

USER = "evaltrail"


def nats_url(port: int, password: str) -> str:
    return f"nats://{USER}:{password}@{LOOPBACK}:{port}"


def database_url(port: int, password: str) -> str:
    return f"postgresql://{USER}:{password}@{LOOPBACK}:{port}/postgres?sslmode=disable"


def nats_child(program: Program, folder: Path, port: int, password: str, **more: object) -> Child:
    folder.mkdir(mode=0o700, exist_ok=True)
    config = {
        "listen": f"{LOOPBACK}:{port}",
        "authorization": {"user": USER, "password": password},
        # By default NATS syncs every two minutes, and a power cut loses acknowledged writes.
        "jetstream": {"store_dir": ".", "sync_interval": "always"},
        **more,
    }
    write_private(folder / "nats.conf", msgspec.json.format(msgspec.json.encode(config)))
    # Without a limit, Go lets the heap grow to several times what is in use.
    environment = {**program.environment, "GOMEMLIMIT": "200MiB"}
    if "cluster" in more:  # Else a node of NATS 2.10 now and then starts mute.
        environment["GOMAXPROCS"] = "1"
    return Child("nats", [program.path, "-c", "nats.conf"], {"env": environment, "cwd": folder})


def _unprivileged_user() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def postgres_child(program: Program, folder: Path, port: int, password: str) -> Child:
    folder.mkdir(mode=0o700, exist_ok=True)
    write_private(folder / "password", password.encode())
    options: dict[str, Any] = {"env": {**program.environment, "LC_ALL": "C"}, "cwd": "/"}
    reachable = folder
    if os.geteuid() == 0:
        # PostgreSQL refuses root, and another user may not be allowed through the folders above,
        # such as /root. An inherited descriptor leads straight here.
        user, descriptor = _unprivileged_user(), os.open(folder, os.O_RDONLY)
        for path in (folder, folder / "password"):
            os.chown(path, user.pw_uid, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        options["pass_fds"] = [descriptor]
        reachable = Path(f"/proc/self/fd/{descriptor}")
    # Another major version cannot read these files, and gets its own tables from the log.
    data = str(program.version[0])
    if not (folder / data).exists():
        shutil.rmtree(folder / "new", ignore_errors=True)
        _initialise(program, reachable, options)
        (folder / "new").rename(folder / data)
    settings = {
        "listen_addresses": LOOPBACK,
        "port": port,
        "unix_socket_directories": "",
        "max_connections": 200,
        "max_wal_size": "2GB",
        "wal_level": "minimal",
        "max_wal_senders": 0,
        # Errors can quote what users wrote.
        "log_error_verbosity": "terse",
    }
    command = [program.path, "-D", reachable / data, *(f"--{k}={v}" for k, v in settings.items())]
    return Child("postgres", command, options, stop_signal=signal.SIGINT)  # type: ignore[arg-type]


def _initialise(program: Program, folder: Path, options: dict[str, Any]) -> None:
    command = [
        str(program.path.with_name("initdb")),
        *(f"--pgdata={folder / 'new'}", f"--username={USER}", f"--pwfile={folder / 'password'}"),
        *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"),
    ]
    try:
        subprocess.run(command, capture_output=True, text=True, check=True, **options)
    except subprocess.CalledProcessError as error:
        raise Failure(f"initdb failed: {error.stderr.strip()}") from None
    except OSError as error:
        raise Failure(
            f"cannot run initdb: {error}. Set EVALTRAIL_POSTGRES to one that every user may run"
        ) from None
