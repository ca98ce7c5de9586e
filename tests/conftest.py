import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from harness.stack import Stack
from tests.support import Api, FakeModel

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as running:
        yield running


@pytest.fixture(scope="session")
def root(stack):
    """The first admin key, which opens every project."""
    with Api(stack.url, stack.admin_key) as client:
        yield client


@pytest.fixture
def new_api(stack, root):
    """Makes a client with a new key. Default: an admin of a new project."""
    with ExitStack() as clients:

        def make(role="admin", project=None, name="tester"):
            project = project or root.post("projects", name=uuid.uuid4().hex)["id"]
            key = root.post("keys", name=name, role=role, projectId=project)
            client = clients.enter_context(Api(stack.url, key["key"]))
            client.project, client.key_id = project, key["id"]
            return client

        yield make


@pytest.fixture
def api(new_api):
    return new_api()


@pytest.fixture
def model():
    with FakeModel() as fake:
        yield fake


@pytest.fixture
def judge():
    with FakeModel() as fake:
        fake.answer = lambda _text: '{"score": 1, "reason": "fine"}'
        yield fake


@pytest.fixture
def own_stack(tmp_path):
    """For tests that break things."""
    with Stack(tmp_path / "data") as running, Api(running.url, running.admin_key) as client:
        running.api = client
        yield running
