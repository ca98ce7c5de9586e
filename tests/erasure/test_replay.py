"""On a stack of their own, since they rebuild it, restart it and shorten its days."""

import json
import random

import pytest

from harness.stack import Stack, eventually
from tests.erasure.support import files_holding, new_secret
from tests.support import Api, failure, numbered_items, ok, refused

SECOND = 1 / 86_400


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    days = {"EVALTRAIL_UNDELETE_DAYS": str(3 * SECOND)}
    with Stack(tmp_path_factory.mktemp("erasing"), days) as running:
        yield running


@pytest.fixture
def api(stack):
    with Api(stack.url, stack.admin_key) as client:
        yield client


def shuffle_dataset(api, chance):
    dataset = api.dataset()
    path, version, gone = f"datasets/{dataset}", 0, []
    for step in range(25):
        some = chance.sample("abcdef", 2)
        verb = chance.choice(["", "", ":archive", ":unarchive", ":delete", ":erase", "restore"])
        if verb == "restore":
            response = api.http.post(
                f"{path}:restore", json={"version": chance.randint(0, version)}
            )
        else:
            items = [{"id": id_, "input": f"{dataset} {id_} {step}."} for id_ in some]
            body = {"ids": some} if verb else {"items": items}
            response = api.http.post(f"{path}/items{verb}", json=body)
        assert response.status_code in (200, 404), response.text
        version = response.json().get("version", version)
        if verb == ":erase":
            gone += [f"{dataset} {id_} {earlier}." for id_ in some for earlier in range(step)]
    return dataset, gone


def shuffle_experiment(api, chance):
    experiment = api.experiment()
    path = f"experiments/{experiment}"
    for step in range(25):
        some = chance.sample("abcdef", 2)
        result = chance.choice([{"error": "no"}, {"output": step, "scores": {"s": step / 25}}])
        route, body = chance.choice(
            [
                *[("rows", {"rows": [{"id": id_, "input": id_, **result} for id_ in some]})] * 2,
                ("feedback", {"feedback": [{"id": id_, "comment": str(step)} for id_ in some]}),
                ("rows:erase", {"ids": some}),
            ]
        )
        api.post(f"{path}/{route}", **body)
    return experiment


def reads(api, datasets, experiments):
    found = [api.get("audit", limit=10_000), api.get("runs"), api.get("datasets")]
    for dataset in datasets:
        versions = api.get(f"datasets/{dataset}/versions")["versions"]
        items = [api.items(dataset, version=each["version"]) for each in versions]
        assert [len(each) for each in items] == [each["itemCount"] for each in versions]
        found += [versions, items]
    for experiment in experiments:
        found += [api.rows(experiment), api.summary(experiment)]
    return found


def test_a_replay_gives_what_erasures_left_of_any_history(stack, api, model, judge):
    chance = random.Random(9)
    datasets, gone = zip(*(shuffle_dataset(api, chance) for _ in range(3)), strict=True)
    experiments = [shuffle_experiment(api, chance) for _ in range(3)]
    model.answer = lambda text: failure(400) if text in ("q1", "q3") else text
    tested = api.dataset(numbered_items(6))
    run = api.run(tested, model, evaluators=[api.judge(judge)])["id"]
    api.post(f"datasets/{tested}/items:erase", ids=["i0", "i1"])
    api.post(f"runs/{run}:retry")
    api.ended(run)
    api.post(f"experiments/{api.experiment([{'input': 1}], description='x')}:erase")
    before = reads(api, datasets, [*experiments, run])

    assert json.loads(stack.command("rebuild", "--json").stdout)["damaged"] == []

    assert reads(api, datasets, [*experiments, run]) == before
    disk = b"".join(p.read_bytes() for p in (stack.directory.path / "nats").rglob("*.blk"))
    assert all(gone)
    assert [text for each in gone for text in each if text.encode() in disk] == []


def test_what_is_deleted_or_too_old_is_erased_later_unless_it_is_brought_back(stack, api):
    secret, project = new_secret(), api.post("projects", name="brief")["id"]
    old = api.experiment([{"input": secret}], projectId=project)
    elsewhere = api.experiment([{"input": 1}])
    deleted, back = api.dataset([{"input": secret}]), api.dataset(numbered_items(1))
    for dataset in (back, deleted):
        ok(api.http.delete(f"datasets/{dataset}"))
    api.post(f"datasets/{back}:undelete")

    assert api.patch(f"projects/{project}", retentionDays=SECOND)["name"] == "brief"

    eventually(lambda: api.http.get(f"experiments/{old}").status_code == 404)
    assert api.http.post(f"experiments/{old}:undelete").status_code in (404, 409)
    eventually(lambda: not files_holding(stack, secret))
    refused(api.http.post(f"datasets/{deleted}:undelete"), 404)
    events = api.get("audit", entityId=old)["events"]
    assert [each["type"] for each in events[:2]] == ["ExperimentErased", "ExperimentDeleted"]
    assert "retention" in events[1]["summary"]
    assert (len(api.items(back)), len(api.rows(elsewhere))) == (1, 1)
    assert api.patch(f"projects/{project}", retentionDays=None)["retentionDays"] == 0
