import json
import threading

import pytest

from harness.stack import eventually
from tests.erasure.support import files_holding, new_secret, search
from tests.support import failure, numbered_items, ok, refused


def ids(found):
    return [each["id"] for each in found]


def test_an_erased_item_leaves_every_version_its_rows_and_the_disk(stack, api, model):
    secret = new_secret()
    dataset = api.dataset([*numbered_items(2), {"id": f"{secret}@example.com", "input": secret}])
    path, victim = f"datasets/{dataset}", f"{secret}@example.com"
    api.post(f"{path}/items", items=[{"id": victim, "input": "tidied"}, {"id": "z", "input": "z"}])
    run = api.run(dataset, model, datasetVersion=1)["id"]
    api.post(f"{path}/items:archive", ids=[victim])
    api.post(f"{path}:restore", version=1)
    found = search(api, secret.upper())
    assert (ids(found["items"]), ids(found["rows"])) == ([victim], [f"{victim}#1"])
    assert files_holding(stack, secret)

    erased = api.post(f"{path}/items:erase", ids=[victim, "typo"])

    assert erased == {"version": 5, "missing": ["typo"], "erasedRowCount": 1}
    assert files_holding(stack, secret) == files_holding(stack, secret.upper()) == []
    assert not any(search(api, secret).values())
    versions = api.get(f"{path}/versions")["versions"]
    assert [each["itemCount"] for each in versions] == [2, 2, 3, 3, 2]
    for each in versions:
        assert len(api.items(dataset, version=each["version"])) == each["itemCount"]
    diff = api.get(f"{path}/diff", **{"from": 1, "to": 2})
    assert (diff["added"], diff["changed"], len(diff["changes"])) == (1, 0, 1)
    assert sorted(ids(api.rows(run))) == ["i0#1", "i1#1"]
    assert api.get("audit", entityId=dataset)["events"][0]["summary"] == (
        "Erased 1 item from every version, making version 5"
    )
    assert api.post(f"{path}/items:erase", ids=[victim])["version"] == 5


def test_a_search_finds_what_was_written_over_deleted_or_escaped(api):
    secret = f"{new_secret()}é"
    escaped = json.dumps({secret: 1}).replace("S", "\\u0053")
    experiment = api.experiment([{"id": id_, "input": "q"} for id_ in "abcde"])
    path = f"experiments/{experiment}"
    api.post(f"{path}/rows", rows=[{"id": "a", "output": secret}])
    api.post(f"{path}/rows", rows=[{"id": "a", "output": "tidied"}])
    api.post(f"{path}/feedback", feedback=[{"id": "b", "comment": f"see {secret}"}])
    ok(api.http.post(f"{path}/rows", content=f'{{"rows":[{{"id":"c","output":{escaped}}}]}}'))
    api.post(f"{path}/rows", rows=[{"id": "d", "output": json.dumps([secret])}])
    ok(api.http.delete(path))

    assert ids(search(api, secret)["rows"]) == ["a", "b", "c", "d"]
    assert api.post(f"{path}/rows:erase", ids=list("abcd")) == {"missing": []}
    api.post(f"{path}:undelete")
    assert (ids(api.rows(experiment)), search(api, secret)["rows"]) == (["e"], [])


def test_a_search_names_the_events_that_hold_a_text_outside_any_record(api, new_api, model):
    secret = new_secret()
    dataset = api.dataset(description=f"For {secret}")
    api.patch(f"datasets/{dataset}", description="Tidied")
    ok(api.upload(dataset, b"input,expected_output\nq,Q\n", f"{secret}.csv"))
    api.experiment(name=secret)
    api.post("prompts", name="p", template=f"As {secret} said: {{{{input}}}}")
    run = api.run_request(dataset, model, prompt={"template": f"{secret} {{{{input}}}}"})
    api.post("schedules", name="s", run=run, every={"days": 1})

    def types():
        return {each["type"] for each in search(api, secret.lower())["events"]}

    lasting = {"ExperimentCreated", "PromptSaved", "ScheduleCreated"}
    assert types() == lasting | {"DatasetCreated", "ItemsImported"}
    assert search(new_api(), secret)["events"] == []
    api.post(f"datasets/{dataset}:erase")
    assert types() == lasting
    new_api(project=api.project, name=secret).post("evaluators", name="e", type="contains")
    assert types() == lasting | {"KeyCreated", "EvaluatorSaved"}


def test_a_search_stays_within_the_keys_project(api, new_api, root):
    secret = new_secret()
    api.dataset([{"input": secret}])
    assert search(new_api(), secret)["items"] == []
    assert len(search(root, secret, projectId=api.project)["items"]) == 1
    assert "blank" in refused(api.http.post("/erasures:search", json={"text": " "}), 400)


def test_statistics_and_the_gate_go_on_without_an_erased_row(api):
    rows = [{"id": f"r{n}", "input": n, "scores": {"s": n % 2}} for n in range(4)]
    experiment = api.experiment([{"id": "bad", "error": "no"}, *rows], plannedRowCount=5)
    path = f"experiments/{experiment}"
    assert api.score(experiment, "s")["average"] == 0.5
    page = api.get(f"{path}/rows", limit=2)

    api.post(f"{path}/rows:erase", ids=["bad", "r2"])

    summary = api.summary(experiment)
    assert (summary["rowCount"], summary["errorCount"]) == (3, 0)
    assert summary["scores"][0]["average"] == 2 / 3
    assert ids(api.rows(experiment, sort="-s")) == ["r1", "r3", "r0"]
    assert api.post(f"{path}:gate", noBase=True, min={"s": 0.5})["outcome"] == "passed"
    stale = api.http.get(f"{path}/rows", params={"cursor": page["nextCursor"]})
    assert "start again" in refused(stale, 409)
    assert ids(api.rows(experiment, limit=1)) == ["r0", "r1", "r3"]


def test_no_page_of_cases_goes_on_from_before_an_erasure(api):
    rows = [{"id": f"r{n}", "input": n // 2, "scores": {"s": n % 2}} for n in range(6)]
    base, new = api.experiment(rows), api.experiment(rows)
    lists = {
        "experiment-comparisons": {"experimentIds": f"{base},{new}", "limit": 2},
        f"experiments/{base}/flips": {"limit": 2},
    }
    cursors = [api.get(path, **query)["nextCursor"] for path, query in lists.items()]

    api.post(f"experiments/{base}/rows:erase", ids=["r0", "r1"])

    for (path, query), cursor in zip(lists.items(), cursors, strict=True):
        assert "start again" in refused(api.http.get(path, params=query | {"cursor": cursor}), 409)
        fresh = api.get(path, **query | {"limit": 1})["nextCursor"]
        assert api.http.get(path, params=query | {"cursor": fresh}).is_success


def test_a_running_worker_cannot_write_an_erased_item_back(stack, api, model):
    secret, release = new_secret(), threading.Event()
    dataset = api.dataset([{"id": "a", "input": secret, "expectedOutput": "x"}])
    model.answer = lambda text: release.wait(30) and text
    run = api.start(dataset, model)
    eventually(lambda: model.requests)
    api.post(f"datasets/{dataset}/items:erase", ids=["typo"])
    assert api.get(f"runs/{run}")["status"] == "running"

    api.post(f"datasets/{dataset}/items:erase", ids=["a"])
    release.set()

    assert "an erasure" in api.ended(run)["error"]
    model.answer = str.upper
    api.run(api.dataset(numbered_items(1)), model)  # By now the worker has tried to record.
    assert (api.rows(run), files_holding(stack, secret)) == ([], [])


def test_an_erased_output_is_not_reused_or_made_again_by_a_retry(api, model):
    dataset, connection = api.dataset(numbered_items(3)), api.connection(model)
    model.answer = lambda text: failure(400) if text == "q2" else text.upper()
    first = api.run(dataset, model, connectionId=connection)["id"]
    api.post(f"experiments/{first}/rows:erase", ids=["i0#1"])
    model.answer = str.upper

    api.post(f"runs/{first}:retry")
    retried = api.ended(first)
    assert (retried["status"], retried["stopReason"]) == ("completed", None)
    assert (retried["progress"]["evaluated"], retried["progress"]["erased"]) == (2, 1)
    assert model.prompts[3:] == ["q2"]
    assert api.run(dataset, model, connectionId=connection, reuseOutputs=True)["reusedOutputs"] == 2


@pytest.mark.parametrize(
    ("status", "left"), [(400, "no item succeeded"), (402, "the provider answered 402")]
)
def test_a_runs_error_stops_quoting_an_erased_item(stack, api, model, status, left):
    secret = new_secret()
    model.answer = lambda text: failure(status, f"cannot answer {text}")
    dataset = api.dataset([{"id": "a", "input": secret, "expectedOutput": "x"}])
    run = api.run(dataset, model)
    assert secret in run["error"]
    api.post(f"datasets/{dataset}/items:erase", ids=["a"])
    assert api.get(f"runs/{run['id']}")["error"] == left
    assert files_holding(stack, secret) == []


def test_a_repeated_import_is_neither_done_again_nor_quoted_after_an_erasure(api):
    dataset, headers = api.dataset(), {"idempotency-key": "once"}
    ok(api.upload(dataset, b"id,input\na,private\n", headers=headers))
    api.post(f"datasets/{dataset}/items:erase", ids=["a"])
    repeat = api.upload(dataset, b"id,input\na,private\n", headers=headers)
    assert "has been carried out" in refused(repeat, 409)
    assert api.items(dataset) == []


def test_whole_datasets_and_experiments_are_erased_for_good(stack, api, model):
    secret = new_secret()
    dataset = api.dataset(
        [{"input": secret, "expectedOutput": "x"}], description=secret, name="golden"
    )
    run = api.run(dataset, model, prompt={"template": f"{secret} {{{{input}}}}"})["id"]
    kept = api.dataset(numbered_items(1), description="stays")
    for path in (f"datasets/{dataset}", f"experiments/{run}"):
        for _ in range(2):
            ok(api.http.post(f"{path}:erase", headers={"idempotency-key": path}))
        refused(api.http.get(path), 404)
        refused(api.http.post(f"{path}:undelete"), 404)
    assert files_holding(stack, secret) == []
    assert api.get(f"datasets/{kept}")["description"] == "stays"
    assert api.get("audit", entityId=dataset)["events"][0]["summary"] == 'Erased dataset "golden"'
    assert api.dataset(name="golden") != dataset


def test_the_command_shows_where_a_text_is_and_erases_it_only_when_told(stack, api):
    secret = new_secret()
    dataset = api.dataset([{"id": "a", "input": secret}, *numbered_items(2)], name="tickets")
    experiment = api.experiment([{"id": "r", "output": secret}])

    def command(*arguments):
        return stack.command(*arguments, "--project", api.project)

    assert "tickets" in command("erase", secret, "--dry-run").stdout
    assert command("erase", secret).returncode == 1  # Nobody answered its question.
    assert files_holding(stack, secret)
    assert "Erased 1 item, 1 row." in command("erase", secret, "--yes").stdout
    assert (files_holding(stack, secret), api.rows(experiment)) == ([], [])

    partly = command("dataset", "erase", "tickets", "--item", "i0", "--item", "typo", "--yes")
    assert (partly.stdout, partly.stderr) == ("Erased 1 item.\n", "Error: there is no item typo\n")
    assert ids(api.items(dataset)) == ["i1"]
