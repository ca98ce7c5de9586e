"""Copying the log into a file, without holding up writes or erasures."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.files import private_file
from evaltrail.cli.operator.backup_file import BackupWriter, Manifest
from evaltrail.cli.operator.reading import Log, windows
from evaltrail.cli.operator.site import Servers, Site
from evaltrail.cli.output import print_result
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.journal import Journal
from evaltrail.core.sealing import fingerprint
from evaltrail.sdk.progress import progress_bar


def back_up(path: Path, data_dir: Path | None, as_json: bool) -> None:
    site, path = Site(data_dir), path.resolve()
    site.require_data()
    if path.exists() and not path.is_file():
        raise Failure(f"{path} is not a regular file")
    try:
        with private_file(path) as file:
            manifest = site.run(lambda at: copy_log(at, BackupWriter(file)), with_tables=False)
            size = file.tell()
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    print_result(
        {"file": str(path), "time": manifest.time, "messages": manifest.count, "bytes": size},
        as_json,
        f"Backed up {manifest.count:,} messages to {path} ({size / MEGABYTE:,.1f} MB)."
        " The secrets key is not in it: keep that elsewhere.",
    )


async def copy_log(servers: Servers, writer: BackupWriter) -> Manifest:
    """A message that is gone may have been erased after the heads were read.

    Its erasure is then past a head, and so is what replaces it. So the copy is extended until a
    pass finds nothing gone.
    """
    await servers.require_no_restore()
    log = Log(servers.nats)
    copied, is_whole = dict.fromkeys((stream.name for stream in log.streams), 0), False
    while not is_whole:
        time, heads, is_whole = datetime.now(UTC), await log.heads(), True
        with progress_bar() as bar:
            task = bar.add_task("Backing up", total=sum(heads.values()))
            for stream in log.streams:
                after, head = copied[stream.name], heads[stream.name]
                expected = writer.count + head - after
                async for window in windows(stream, after, head):
                    for stored in window:
                        writer.add(stream.name, stored)
                    copied[stream.name] = window[-1].sequence
                    bar.update(task, completed=sum(copied.values()))
                if head < after or (writer.count < expected and isinstance(stream, Journal)):
                    raise Failure(f"{stream.name} has lost messages; run `evaltrail verify`")
                copied[stream.name] = head
                is_whole &= writer.count == expected
    key = servers.settings.previous_secrets_key or servers.settings.secrets_key
    manifest = Manifest(time, version("evaltrail"), copied, writer.count, key and fingerprint(key))
    writer.finish(manifest)
    return manifest
