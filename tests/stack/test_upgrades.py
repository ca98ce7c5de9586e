import asyncio
import json
import zipfile
from pathlib import Path

import pytest

from harness.stack import Stack
from tests.stack import releases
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
    with zipfile.ZipFile(stored) as archive:
        reads = json.loads(archive.read("reads.json"))
        with Stack(tmp_path / "data", releases.KEYS) as stack:
            services = [stack.process(name) for name in stack.state.grpc]
            for service in services:
                service.suspend()
            asyncio.run(releases.load(stack, archive, with_tables=with_tables))
            stack.up.terminate()
            for service in services:
                service.kill()

    with Stack(tmp_path / "data", releases.KEYS) as stack, Api(stack.url, stack.admin_key) as api:
        for path, old in reads.items():
            new = api.http.get(path)
            if "/export" in path:
                assert new.text == old, path
            else:
                assert narrowed(new.json(), json.loads(old)) == json.loads(old), path
