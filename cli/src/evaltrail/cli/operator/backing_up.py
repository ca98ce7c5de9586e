"""Copying the log into a file, without holding up writes or erasures."""

from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from google.protobuf.message import DecodeError
from rich.progress import Progress

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.files import private_file
from evaltrail.cli.operator.backup_file import Backup, BackupWriter, Manifest
from evaltrail.cli.operator.reading import Log, chunks_in, patiently, windows
from evaltrail.cli.operator.site import Servers, Site
from evaltrail.cli.output import print_result
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Stored, Stream
from evaltrail.core.sealing import fingerprint
from evaltrail.events.v1.envelope_pb2 import Envelope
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
            _require_no_loss(manifest, path)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    print_result(
        {"file": str(path), "time": manifest.time, "messages": manifest.count, "bytes": size},
        as_json,
        f"Backed up {manifest.count:,} messages to {path} ({size / MEGABYTE:,.1f} MB)."
        " The secrets key is not in it: keep that elsewhere.",
    )


def _require_no_loss(new: Manifest, path: Path) -> None:
    """After the log is lost, a backup that runs by itself must not take a good one's place."""
    if not new.count:
        raise Failure("there is no Evaltrail data in this NATS; run `evaltrail verify`")
    try:
        with path.open("rb") as file:
            old = Backup(file).manifest
    except (FileNotFoundError, Failure):  # Nothing could be restored from it.
        return
    for stream, head in old.heads.items():
        if new.heads.get(stream, 0) < head:
            raise Failure(
                f"{path} holds messages of {stream} that this log lacks, and is left as it is."
                " If that is expected, as after restoring an older backup, name another file"
            )


async def copy_log(servers: Servers, writer: BackupWriter) -> Manifest:
    """A message that is gone may have been erased after the heads were read.

    Its erasure is then past a head, and so is what replaces it. So the copy is extended until a
    pass finds nothing gone.
    """
    await servers.require_no_restore()
    log = Log(servers.nats)
    with progress_bar() as bar:
        copy = _Copy(writer, bar)
        while copy.has_met_gaps:
            time, heads, copy.has_met_gaps = datetime.now(UTC), await log.heads(), False
            for service, head in heads.items():
                named = await copy.journal(log.journals[service], head)
                await copy.erasable(log.contents[service], named)
            await copy.erasable(log.spans, 0)
    key = servers.settings.previous_secrets_key or servers.settings.secrets_key
    manifest = Manifest(
        time, version("evaltrail"), copy.heads, writer.count, key and fingerprint(key)
    )
    writer.finish(manifest)
    return manifest


class _Copy:
    def __init__(self, writer: BackupWriter, bar: Progress) -> None:
        self.heads = defaultdict[str, int](int)
        self.has_met_gaps = True
        self._writer = writer
        self._bar, self._task = bar, bar.add_task("Backing up", total=None)

    async def journal(self, journal: Journal, head: int) -> int:
        """Returns the last sequence of the content that its new envelopes name."""
        lacking, named = head - self.heads[journal.name], 0
        async for stored in self._extend(journal, head):
            lacking -= 1
            try:
                chunks = chunks_in(Envelope.FromString(stored.data))
            except DecodeError:
                raise _damaged(journal) from None
            named = max([named, *(each for chunk in chunks for each in chunk.sequences)])
        if lacking:
            raise _damaged(journal)
        return named

    async def erasable(self, stream: Stream, named: int) -> None:
        known = max(named, self.heads[stream.name])
        head = await patiently(stream.head)(known)
        if head < known:
            raise _damaged(stream)
        lacking = head - self.heads[stream.name]
        async for _ in self._extend(stream, head):
            lacking -= 1
        self.has_met_gaps |= lacking > 0

    async def _extend(self, stream: Stream, head: int) -> AsyncIterator[Stored]:
        async for window in windows(stream, self.heads[stream.name], head):
            for stored in window:
                self._writer.add(stream.name, stored)
                yield stored
            done = window[-1].sequence
            self._bar.update(self._task, description=stream.name, completed=done, total=head)
        self.heads[stream.name] = head


def _damaged(stream: Stream) -> Failure:
    return Failure(f"{stream.name} is damaged; run `evaltrail verify`")
