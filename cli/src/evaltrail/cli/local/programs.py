"""Finding nats-server and PostgreSQL, and fetching them where the system's packages allow."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local import apt


class Wanted(NamedTuple):
    name: str
    oldest: tuple[int, int]
    variable: str
    # Where distributions keep it, below the root.
    places: tuple[str, ...]
    package: str


NATS = Wanted("nats-server", (2, 10), "EVALTRAIL_NATS_SERVER", ("usr/sbin",), "nats-server")
POSTGRES = Wanted(
    "postgres",
    (15, 0),
    "EVALTRAIL_POSTGRES",
    (
        "usr/lib/postgresql/*/bin",
        "usr/pgsql-*/bin",
        "opt/homebrew/opt/postgresql*/bin",
        "usr/local/opt/postgresql*/bin",
    ),
    "postgresql",
)


class Program(NamedTuple):
    path: Path
    version: tuple[int, int]
    environment: dict[str, str]


def _unpacked(wanted: Wanted) -> Path:
    # PostgreSQL will not run as root, and no other user can reach into root's home.
    cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    return cache("evaltrail") / wanted.package


def _candidates(wanted: Wanted) -> Iterator[tuple[Path, dict[str, str]]]:
    if chosen := os.environ.get(wanted.variable):
        yield Path(chosen), {}
        return
    if on_path := shutil.which(wanted.name):
        yield Path(on_path), {}
    unpacked = _unpacked(wanted)
    libraries = ":".join(map(str, unpacked.glob("usr/lib/*-linux-*")))
    for root, environment in ((Path("/"), {}), (unpacked, {"LD_LIBRARY_PATH": libraries})):
        for place in wanted.places:
            for path in sorted(root.glob(f"{place}/{wanted.name}"), reverse=True):
                yield path, environment if libraries else {}


def _installed(wanted: Wanted) -> Program | None:
    for path, environment in _candidates(wanted):
        try:
            said = subprocess.check_output([path, "--version"], env=environment, text=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        found = re.search(r"(\d+)\.(\d+)", said)
        if found and (version := (int(found[1]), int(found[2]))) >= wanted.oldest:
            return Program(path.resolve(), version, environment)
    return None


def find(wanted: Wanted) -> Program:
    program, chosen = _installed(wanted), os.environ.get(wanted.variable)
    if program is None and not chosen and apt.is_available():
        apt.fetch(wanted.package, _unpacked(wanted))
        program = _installed(wanted)
    if program is None:
        needed = f"{wanted.name} {wanted.oldest[0]}.{wanted.oldest[1]} or later"
        problem = f"{wanted.variable} names {chosen}, which is not" if chosen else "could not find"
        raise Failure(
            f"{problem} {needed}. Install your system's {wanted.package} package (for example"
            f" `brew install {wanted.package}`), or set {wanted.variable} to the program's path"
        )
    return program
