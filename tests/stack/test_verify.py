import json
import shutil
from hashlib import sha256

import pytest
from msgspec.structs import replace

from evaltrail.cli.operator.log_check import LogCheck
from evaltrail.events.v1.envelope_pb2 import Envelope
from tests.stack.operating import busy, messages_in, operate, succeed, with_servers, write_backup
from tests.support import Api, sql

JOURNAL, CONTENT = "evaltrail-dataset-journal", "evaltrail-dataset-content"


def damage_in(stack, *options):
    result = operate(stack.environment, "verify", "--json", "--seal", *options)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["whole"], report["seal"]) == (1, False, None)
    return report["damage"]


def places(damage, *fields):
    return {tuple(finding.get(field) for field in fields) for finding in damage}


def test_a_running_stack_raises_no_false_alarm_and_each_edit_of_a_table_is_named(
    recorded, copy, monkeypatch
):
    dataset, run, erased = recorded.dataset, LogCheck.run, []

    async def erase_and_run(check, *arguments):
        if check.journal.name == JOURNAL and not erased:  # The tables have just been read.
            erased.append(api.post(f"datasets/{dataset}/items:erase", ids=["i1"]))
        await run(check, *arguments)

    monkeypatch.setattr(LogCheck, "run", erase_and_run)
    with copy, Api(copy.url, copy.admin_key) as api:
        with busy(copy):
            report = succeed(copy.environment, "verify", "--against", recorded.seal)
        assert (report["whole"], report["erasuresSinceSeal"]) == (True, 1)

        (reviewed,) = api.get("experiments", name="renamed")["experiments"]
        sql(
            copy,
            f"""
            UPDATE dataset.items SET input = '"edited"' WHERE id = 'last';
            DELETE FROM dataset.versions WHERE dataset_id = '{dataset}' AND version = 1;
            INSERT INTO dataset.labels VALUES ('ds_none', 'added', 1);
            INSERT INTO experiment.rows SELECT * FROM experiment.rows WHERE review IS NULL LIMIT 1;
            UPDATE experiment.rows SET notes = notes || '\\x6a030a0178' WHERE review IS NOT NULL;
            UPDATE gateway.audit_events SET actor_name = 'other' WHERE type = 'KeyRevoked';
            DELETE FROM trace.entities WHERE kind = 'scores';
            """,
        )
        assert places(damage_in(copy), "table", "entity") == {
            ("dataset.items", f"dataset.{dataset}"),
            ("dataset.versions", f"dataset.{dataset}"),
            ("dataset.labels", None),
            ("experiment.rows", None),
            (
                "experiment.rows",
                f"experiment.{reviewed['id']}",
            ),
            ("gateway.audit_events", "access.all"),
            ("trace.entities", "scores.default"),
        }
        assert api.items(dataset)[0]["input"] == "edited"

        succeed(copy.environment, "rebuild")
        left = operate(copy.environment, "verify").stdout
        assert left.startswith("dataset: dataset.labels has 1 row (ds_none added) that the log")
        assert left.count("\n") == 2


def flip(stack, stream, text):
    blocks = (stack.directory.path / "nats").glob(f"**/{stream}/msgs/*.blk")
    (block,) = (each for each in blocks if text in each.read_bytes())
    before, _, after = block.read_bytes().rpartition(text)
    block.write_bytes(before + text.swapcase() + after)


def test_flipped_bytes_and_a_deleted_chunk_are_named(recorded, copy):
    _, streams = messages_in(recorded.backup)
    first = streams["evaltrail-scheduler-content"][0]
    with_servers(copy, lambda at: at.nats.jetstream().delete_msg("evaltrail-scheduler-content", 1))
    flip(copy, CONTENT, b"the last words")
    flip(copy, "evaltrail-gateway-journal", b"ProjectRenamed")

    found = places(damage_in(copy), "stream", "message", "entity", "revision")
    assert ("evaltrail-scheduler-content", 1, str(first.entity), 1) in found
    assert (CONTENT, streams[CONTENT][-1].sequence, f"dataset.{recorded.dataset}", 2) in found
    assert any(stream == "evaltrail-gateway-journal" for stream, *_ in found)


def test_a_log_put_back_is_found_by_the_tables_and_without_them_by_a_seal(recorded, copy, empty):
    succeed(empty.environment, "restore", recorded.earlier_backup)
    assert succeed(empty.environment, "verify")["whole"]
    damage = damage_in(empty, "--against", recorded.seal)
    (finding,) = (each for each in damage if each["service"] == "dataset")
    assert f"{JOURNAL} has been cut short" in finding["problem"]

    shutil.rmtree(copy.directory.path / "nats")
    (empty.directory.path / "nats").rename(copy.directory.path / "nats")
    assert places(damage_in(copy), "stream", "entity") >= {
        (JOURNAL, None),
        (JOURNAL, "datasets.default"),
        (JOURNAL, f"dataset.{recorded.dataset}"),
    }


@pytest.mark.parametrize("is_careful", [False, True], ids=["chain broken", "chain recomputed"])
def test_a_rewritten_journal_is_found(recorded, empty, tmp_path, is_careful):
    manifest, streams = messages_in(recorded.backup)
    own = [at for at, stored in enumerate(streams[JOURNAL]) if stored.entity.id == recorded.dataset]
    first, second = (Envelope.FromString(streams[JOURNAL][at].data) for at in own)
    first.entries[0].actor.name = "somebody else"
    if is_careful:
        second.previous_digest = sha256(first.SerializeToString()).digest()
    for at, envelope in zip(own, (first, second), strict=True):
        streams[JOURNAL][at] = replace(streams[JOURNAL][at], data=envelope.SerializeToString())
    succeed(empty.environment, "restore", write_backup(tmp_path / "file", manifest, streams))

    found = places(damage_in(empty, "--against", recorded.seal), "stream", "entity", "revision")
    by_chain = set() if is_careful else {(JOURNAL, f"dataset.{recorded.dataset}", 2)}
    assert found == {(JOURNAL, None, None), *by_chain}


def test_a_seal_copied_wrongly_or_a_wrong_directory_is_no_damage(recorded, empty):
    for seal in (recorded.seal[:-9], recorded.seal.replace(".", ".1", 1), ""):
        result = operate(empty.environment, "verify", "--against", seal)
        assert result.exit_code == 2
        assert "not a seal" in result.stderr
    result = operate(empty.environment, "verify")
    assert result.exit_code == 2
    assert "no Evaltrail data" in result.stderr
