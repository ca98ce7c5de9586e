import inspect
import re
import subprocess
import sys
from typing import is_typeddict

import pytest

from evaltrail.api.v1 import common_pb2, dataset_pb2, experiment_pb2
from evaltrail.sdk import AsyncClient, Client, EvaltrailError, git, types
from tests.support import ROOT


def test_the_client_goes_from_a_file_to_a_gate(tmp_path):
    (tmp_path / "cases.csv").write_text("q\n" + "".join(f"{n}\n" for n in range(2500)))
    with Client() as client:
        assert client.import_file("a/b", "cases.csv", mapping={"q": "input"})["added"] == 2500
        assert client.write_items("a/b", [{"input": 9007199254740993, "tags": ["t"]}]) == 2
        assert client.items("a/b", tag=["t"])[0]["input"] == 9007199254740993
        items = client.items("a/b", version=1)
        for name, score in (("base", 1), ("new", 0)):
            client.create_experiment(name)
            ids = client.write_rows(
                name, ({"input": i["input"], "scores": {"s": score}} for i in items)
            )
        assert [row["id"] for row in client.rows("new")] == ids
        assert client.add_feedback("new", [{"id": ids[0], "scores": {"s": 1}}, {"id": "x"}]) == [
            "x"
        ]
        assert client.compare("base", "new", filter="regressed")["total"] == 2499
        assert client.gate("new", base="base")["outcome"] == "failed"
        assert client.request("GET", "audit", type="GateDecided")["events"]


async def test_errors_carry_the_apis_code_and_message():
    async with AsyncClient() as client:
        await client.create_dataset("d")
        with pytest.raises(EvaltrailError, match="already exists") as raised:
            await client.create_dataset("d")
        assert (raised.value.code, raised.value.status) == ("NAME_TAKEN", 409)
        with pytest.raises(FileNotFoundError):
            await client.import_file("d", "missing.csv")


def test_the_types_have_the_apis_fields():
    messages = vars(common_pb2) | vars(dataset_pb2) | vars(experiment_pb2)
    shapes = dict(inspect.getmembers(types, is_typeddict))
    assert len(shapes) > 10
    for name, shape in shapes.items():
        assert set(shape.__annotations__) == {
            field.json_name for field in messages[name].DESCRIPTOR.fields
        }, name


def test_importing_the_sdk_loads_no_server_code():
    script = "import sys; from evaltrail.sdk import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"grpc", "numpy", "google.protobuf", "asyncpg", "nats"}


@pytest.fixture
def repository(tmp_path):
    def run(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=CI", "-c", "user.email=ci@example.com", *arguments], check=True
        )

    run("init", "--quiet", "--initial-branch", "work")
    (tmp_path / "file").write_text("1")
    run("add", "file")
    run("commit", "--quiet", "--message", "Subject")
    return run


def test_the_git_state_is_recorded(repository, tmp_path):
    repository("tag", "v1")
    (tmp_path / "file").write_text("2")
    expected = {"branch": "work", "tag": "v1", "dirty": True, "commit_message": "Subject"}
    assert git.repo_info().items() >= expected.items()


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        (
            {"GITHUB_HEAD_REF": "fix", "GITHUB_BASE_REF": "main", "GITHUB_REF_NAME": "7/merge"},
            "fix",
        ),
        ({"GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": "main"}, "main"),
        ({"GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main"}, "pull-request/main"),
        ({"CI_COMMIT_BRANCH": "fix"}, "fix"),
        ({}, None),
    ],
)
def test_a_detached_checkout_gets_its_real_branch(repository, monkeypatch, variables, branch):
    repository("checkout", "--quiet", "--detach")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert git.repo_info().get("branch") == branch


def test_outside_a_repository_there_is_no_git_state():
    assert git.repo_info() is None


def test_the_docs_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", "".join(examples)], text=True)
    assert "correct improved by 95.0 points" in printed
