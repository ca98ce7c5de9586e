import json
import zipfile
from pathlib import Path

import pytest

from harness.stack import Stack
from tests.stack import releases
from tests.stack.operating import succeed, with_servers
from tests.support import Api


def narrowed(new, old):
    """The new answer, without the fields that the old one lacked."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: narrowed(new[name], old[name]) for name in new if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    return new


@pytest.mark.parametrize("with_tables", [True, False], ids=["migrated", "replayed"])
@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.stem
)
def test_what_a_release_stored_reads_as_it_did(tmp_path, stored, with_tables):
    stack, backup = Stack(tmp_path / "data", releases.KEYS), tmp_path / "backup"
    with zipfile.ZipFile(stored) as archive:
        reads = json.loads(archive.read("reads.json"))
        backup.write_bytes(releases.backup_in(archive))
        succeed(stack.environment, "restore", backup)
        if with_tables:
            with_servers(stack, lambda servers: releases.load_tables(servers, archive))

    with stack, Api(stack.url, stack.admin_key) as api:
        assert succeed(stack.environment, "verify")["whole"]
        for path, old in reads.items():
            new = api.http.get(path)
            if "/export" in path:
                assert new.text == old, path
            else:
                new, old = new.json(), json.loads(old)
                if path.startswith("audit"):  # Starting and reading add events of their own.
                    new["events"] = new["events"][-len(old["events"]) :]
                assert narrowed(new, old) == old, path
        trail = map(json.loads, api.http.get("audit/export?values=true").iter_lines())
        changes = {(each["type"], each.get("field"), str(each.get("after"))) for each in trail}
        assert {("ItemsImported", "expectedOutput", "no"), ("RowsWritten", "error", "x")} <= changes
