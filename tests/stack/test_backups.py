import asyncio
import io
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice

import nats
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local import programs, servers
from evaltrail.cli.local.ports import free_ports
from evaltrail.cli.operator import restoring
from evaltrail.cli.operator.backup_file import Backup, BackupWriter
from evaltrail.cli.operator.reading import Log
from evaltrail.core.log.content import Content
from evaltrail.core.log.journal import unpack
from evaltrail.core.log.streams import Stored
from evaltrail.events.v1.access_pb2 import ProjectCreated
from evaltrail.events.v1.envelope_pb2 import Envelope
from evaltrail.events.v1.experiment_pb2 import ExperimentCreated
from harness.stack import EVALTRAIL, eventually
from tests.stack.history import every_read
from tests.stack.operating import (
    busy,
    cluster_settings,
    messages_in,
    operate,
    succeed,
    with_servers,
    write_backup,
)
from tests.support import Api

CONTENT, SPANS = "evaltrail-dataset-content", "evaltrail-trace-spans"


def without_times(streams):
    return {name: [replace(each, time=None) for each in found] for name, found in streams.items()}


def events_in(streams, service, kind):
    for stored in streams[f"evaltrail-{service}-journal"]:
        events = (unpack(entry.event) for entry in Envelope.FromString(stored.data).entries)
        yield from (event for event in events if isinstance(event, kind))


def test_restored_under_services_that_have_bootstrapped_every_read_is_the_same(recorded, empty):
    assert recorded.backup.stat().st_mode & 0o777 == 0o600
    with empty, Api(empty.url, empty.admin_key) as api:
        settings = cluster_settings(empty)
        succeed(settings, "restore", recorded.backup)
        eventually(empty.is_ready)
        assert every_read(api) == recorded.reads

        again = operate(settings, "restore", recorded.backup)
        assert again.exit_code == 1
        assert "this stack has data" in again.stderr
        api.post(f"datasets/{recorded.dataset}/items", items=[{"input": "new"}])
        assert succeed(settings, "verify", "--against", recorded.seal)["whole"]


def test_a_log_that_has_lost_data_replaces_no_backup(recorded, empty, tmp_path):
    async def make_streams(servers):
        """As the services do when they start on a NATS that has lost its data."""
        await asyncio.gather(*(stream.declare(1) for stream in Log(servers.nats).streams))

    kept = shutil.copy(recorded.backup, tmp_path / "kept")
    empty.directory.path.mkdir()
    with_servers(empty, make_streams)
    assert "no Evaltrail data" in operate(empty.environment, "backup", kept).stderr
    succeed(empty.environment, "restore", recorded.earlier_backup)
    assert "that this log lacks" in operate(empty.environment, "backup", kept).stderr
    assert kept.read_bytes() == recorded.backup.read_bytes()

    shutil.copy(recorded.earlier_backup, kept)
    succeed(empty.environment, "backup", kept)
    manifest = replace(messages_in(kept)[0], heads={}, count=0)
    nothing = write_backup(tmp_path / "nothing", manifest, {})
    assert "an empty log" in operate(empty.environment, "restore", nothing).stderr


def test_a_backup_holds_no_key(recorded, empty):
    manifest, streams = messages_in(recorded.backup)
    held = repr(manifest).encode() + b"".join(m.data for each in streams.values() for m in each)
    assert b"the last words" in held
    for name in ("EVALTRAIL_SECRETS_KEY", "EVALTRAIL_ADMIN_KEY"):
        assert empty.environment[name].encode() not in held


@given(st.data())
def test_a_file_that_is_cut_altered_or_extended_is_refused(recorded, data):
    whole = recorded.backup.read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1) | st.integers(0, 40) | st.integers(-60, -1))
    at %= len(whole)
    altered = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    for damaged in (whole[:at], altered, whole + whole[at:]):
        file = io.BytesIO(damaged)
        file.name = "copy"
        with pytest.raises(Failure, match=r"cut short or altered|not an Evaltrail|later format"):
            Backup(file)


@pytest.mark.parametrize(
    ("key", "cut", "message"),
    [
        ("", 0, "needs the secrets key"),
        ("another", 0, "has the fingerprint"),
        ("sample-secrets-key", 1, "cut short"),
    ],
)
def test_a_refused_restore_writes_nothing(recorded, empty, tmp_path, key, cut, message):
    whole = recorded.backup.read_bytes()
    (tmp_path / "file").write_bytes(whole[: len(whole) - cut])
    environment = empty.environment | {"EVALTRAIL_SECRETS_KEY": key}
    result = operate(environment, "restore", tmp_path / "file")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not empty.directory.path.exists()


def test_for_a_log_that_records_no_key_the_key_given_to_backup_counts(recorded, empty, tmp_path):
    manifest, _ = messages_in(recorded.backup)
    file = write_backup(tmp_path / "file", manifest, {})
    result = operate(empty.environment | {"EVALTRAIL_SECRETS_KEY": "another"}, "restore", file)
    assert "has the fingerprint" in result.stderr


def test_nothing_starts_on_an_interrupted_restore_and_stale_tables_go(
    recorded, copy, tmp_path, monkeypatch
):
    async def interrupt(*_):
        raise Failure("interrupted")

    async def serve(reached):
        settings = {
            "EVALTRAIL_NATS_URL": reached.settings.nats_url,
            "EVALTRAIL_DATABASE_URL": reached.settings.database_url,
            "EVALTRAIL_METRICS_PORT": "0",
        }
        command, environment = [*EVALTRAIL, "serve", "scheduler"], copy.environment | settings
        return await asyncio.to_thread(
            subprocess.run, command, env=environment, capture_output=True, text=True
        )

    (copy.directory.path / "nats").rename(tmp_path / "lost")
    with monkeypatch.context() as patch:
        patch.setattr(restoring._Filling, "finish", interrupt)
        assert "interrupted" in operate(copy.environment, "restore", recorded.backup).stderr
    assert "run `evaltrail restore` again" in with_servers(copy, serve).stderr

    (kept := tmp_path / "kept" / "backup").parent.mkdir()
    kept.write_text("yesterday's")
    assert "finish it first" in operate(copy.environment, "backup", kept).stderr
    assert [file.read_text() for file in kept.parent.iterdir()] == ["yesterday's"]

    succeed(copy.environment, "restore", recorded.earlier_backup)
    assert succeed(copy.environment, "verify")["checked"]["rows"] == 0


def test_a_backup_taken_under_writes_and_overtaken_by_an_erasure_is_whole(
    copy, empty, tmp_path, monkeypatch
):
    add, erased = BackupWriter.add, []

    def erase_and_add(writer, stream, stored):
        if not erased:  # The heads have been read, and no content has been copied.
            erased.append(api.post(f"datasets/{dataset}/items:erase", ids=["secret"]))
        add(writer, stream, stored)

    with copy, Api(copy.url, copy.admin_key) as api, busy(copy):
        dataset = api.dataset([{"id": id_, "input": f"{id_} words"} for id_ in ("secret", "kept")])
        monkeypatch.setattr(BackupWriter, "add", erase_and_add)
        succeed(copy.environment, "backup", tmp_path / "file")

    succeed(empty.environment, "restore", tmp_path / "file")
    assert succeed(empty.environment, "verify")["whole"]
    _, streams = messages_in(tmp_path / "file")
    content = b"".join(stored.data for stored in streams[CONTENT])
    assert (b"kept words" in content, b"secret words" in content) == (True, False)
    projects = {event.project_id for event in events_in(streams, "gateway", ProjectCreated)}
    filled = {stored.entity.id for stored in streams["evaltrail-dataset-journal"]}
    experiments = list(events_in(streams, "experiment", ExperimentCreated))
    assert {event.dataset_id for event in experiments} - {""} <= filled
    catalogs = (stored.entity for stored in streams["evaltrail-experiment-journal"])
    assert {"default"} < {id_ for kind, id_ in catalogs if kind == "experiments"} <= projects


def test_a_log_whose_content_is_lost_is_not_backed_up(copy, tmp_path):
    async def lose(reached):
        await reached.nats.jetstream().delete_stream(CONTENT)
        await Content(reached.nats, "dataset").create(1)

    with_servers(copy, lose)
    result = operate(copy.environment, "backup", tmp_path / "file")
    assert f"{CONTENT} is damaged" in result.stderr
    assert not list(tmp_path.glob("file*"))


@contextmanager
def three_nodes(folder, ports):
    """They are killed at the end."""
    program, nodes = programs.find(programs.NATS), list(zip(ports[:3], ports[3:], strict=True))
    routes = [f"nats://127.0.0.1:{route}" for _, route in nodes]
    with ExitStack() as running:
        for port, route in nodes:
            cluster = {"name": "three", "listen": f"127.0.0.1:{route}", "routes": routes}
            node = servers.nats_child(
                program, folder / str(port), port, "word", server_name=f"n{port}", cluster=cluster
            )
            process = subprocess.Popen(node.command, stderr=subprocess.DEVNULL, **node.options)
            running.enter_context(process)
            running.callback(process.kill)
        yield


def test_three_nodes_keep_the_sequences_through_a_restart_and_get_no_expired_span(
    recorded, empty, tmp_path
):
    manifest, streams = messages_in(recorded.backup)
    streams[CONTENT] = [
        Stored("evaltrail.dataset.content.a.b", n, b"%d" % n) for n in (40, 41, 140)
    ]
    span = replace(streams[SPANS][0], sequence=50_000_000)
    streams[SPANS] = [replace(span, sequence=9, time=datetime.now(UTC) - timedelta(31)), span]
    manifest.heads |= {CONTENT: 150, SPANS: span.sequence}
    file = write_backup(tmp_path / "file", manifest, streams)
    ports = list(islice(free_ports(), 6))
    urls = [servers.nats_url(port, "word") for port in ports[:3]]
    settings = empty.environment | {
        "EVALTRAIL_NATS_URL": ",".join(urls),
        "EVALTRAIL_NATS_REPLICAS": "3",
    }

    async def restore(local):
        database = {"EVALTRAIL_DATABASE_URL": local.settings.database_url}
        await asyncio.to_thread(
            subprocess.run, [*EVALTRAIL, "restore", file], env=settings | database, check=True
        )
        async with await nats.connect(urls) as client:
            assert (await client.jetstream().stream_info(CONTENT)).config.num_replicas == 3

    with three_nodes(tmp_path, ports):
        with_servers(empty, restore)
    with three_nodes(tmp_path, ports):
        succeed(settings, "backup", tmp_path / "again")
    again, restored = messages_in(tmp_path / "again")
    assert again.heads == manifest.heads
    assert without_times(restored) == without_times(streams | {SPANS: [span]})
