import subprocess
from types import SimpleNamespace

import pytest

from harness.stack import Stack
from tests.stack.history import every_read, make_history
from tests.stack.operating import succeed
from tests.stack.releases import KEYS
from tests.support import Api, FakeModel


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A stopped stack with the whole history. `backup` and `seal` were taken while it ran."""
    folder = tmp_path_factory.mktemp("recorded")
    with (
        Stack(folder / "data", KEYS) as stack,
        Api(stack.url, stack.admin_key) as api,
        FakeModel() as model,
    ):
        make_history(api, model)
        succeed(stack.environment, "backup", folder / "earlier")
        items = [{"id": "i1", "input": "0123456789" * 70_000}]
        dataset = api.dataset(items)
        api.post(f"datasets/{dataset}/items", items=[{"id": "last", "input": "the last words"}])
        reads = every_read(api)
        succeed(stack.environment, "backup", folder / "backup")
        seal = succeed(stack.environment, "verify", "--seal")["seal"]
    return SimpleNamespace(
        path=stack.directory.path,
        reads=reads,
        dataset=dataset,
        backup=folder / "backup",
        earlier_backup=folder / "earlier",
        seal=seal,
    )


@pytest.fixture
def copy(recorded, tmp_path):
    """Of the recorded stack, and stopped."""
    subprocess.run(["cp", "-a", recorded.path, tmp_path / "copy"], check=True)
    return Stack(tmp_path / "copy", KEYS)


@pytest.fixture
def empty(tmp_path):
    return Stack(tmp_path / "empty", KEYS)
