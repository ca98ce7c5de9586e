"""Unpacking a package from the system's own apt sources into a folder. It needs no root."""

import contextlib
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import click

# Debian 12's nats-server is 2.9. Debian 13's is new enough, and runs on Debian 12.
_LATER_RELEASES = {("bookworm", "nats-server"): "trixie"}
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def is_available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg"))


def fetch(package: str, destination: Path) -> None:
    """On failure it says why, and leaves the destination as it was."""
    click.echo(f"Fetching {package} from this system's packages into {destination}", err=True)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        try:
            unpacked = _download_and_unpack(package, Path(scratch))
        except subprocess.CalledProcessError as error:
            click.echo(error.stderr, err=True)
            return
        with contextlib.suppress(OSError):  # Another process may have fetched it meanwhile.
            unpacked.rename(destination)


def _download_and_unpack(package: str, scratch: Path) -> Path:
    for folder in ("lists/partial", "archives/partial", "no-sources", "unpacked"):
        (scratch / folder).mkdir(parents=True)
    settings = {
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "Debug::NoLocking": 1,
    }
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    later = _LATER_RELEASES.get((release, package))
    if later:
        (scratch / "sources.list").write_text(_sources_for(release, later))
        settings["Dir::Etc::SourceList"] = scratch / "sources.list"
        settings["Dir::Etc::SourceParts"] = scratch / "no-sources"
    apt = ["apt-get", "--quiet", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], capture_output=True, check=False)  # Not every source matters.
    if later:  # Alone: its dependencies would bring the later release's C library.
        _run([*apt, "download", package], cwd=scratch / "archives")
    else:
        _run([*apt, "install", "--download-only", "--no-install-recommends", "--yes", package])
    for archive in (scratch / "archives").glob("*.deb"):
        _run(["dpkg", "--extract", str(archive), str(scratch / "unpacked")])
    return scratch / "unpacked"


def _sources_for(release: str, later: str) -> str:
    listed = _run(
        ["apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"]
    )
    mirrors = {line.split()[1] for line in listed.splitlines() if line.startswith(f"{release} ")}
    return "".join(f"deb [signed-by={_DEBIAN_KEYRING}] {uri} {later} main\n" for uri in mirrors)


def _run(command: list[str], cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout
