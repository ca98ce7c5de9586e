"""The real SDK. It swallows failed writes, so every test reads back."""

import httpx

from harness.stack import eventually
from tests.support import numbered_items, refused, sql
from tests.trace.support import pairs, span

START = """
    from datetime import UTC, datetime
    from langfuse import Evaluation, get_client, observe
    langfuse = get_client()
    assert langfuse.auth_check()

    def exact(*, output, expected_output, **_):
        return Evaluation(name="exact", value=float(output == expected_output), comment="compared")
"""


def test_datasets_and_items_are_ours_and_read_back(api, script):
    said = script(
        START
        + """
    name = "team/评测 集 50%"
    for _ in "12":
        langfuse.create_dataset(name=name, description="words", metadata={"k": 1})
    for n in range(60):
        langfuse.create_dataset_item(dataset_name=name, id=f"i{n}", input={"z": n, "a": "007"}, expected_output="42")
    before = datetime.now(UTC)
    langfuse.create_dataset_item(dataset_name=name, id="i0", expected_output=42)
    langfuse.create_dataset_item(dataset_name=name, id="i1", status="ARCHIVED")
    langfuse.api.dataset_items.delete("i2")
    now, then = (langfuse.get_dataset(name, version=at).items for at in (None, before))
    archived = langfuse.api.dataset_items.get("i1").status
    print(json.dumps([len(now), now[0].input, now[0].expected_output, len(then), then[0].expected_output, archived]))
    """
    )
    assert said == [58, {"z": 0, "a": "007"}, 42, 60, "42", "ARCHIVED"]
    (dataset,) = api.get("datasets")["datasets"]
    assert (dataset["name"], dataset["itemCount"]) == ("team/评测 集 50%", 58)


def test_experiments_become_ours_with_scores_errors_and_a_verdict(api, script):
    api.dataset(
        [*numbered_items(20), {"id": "number", "input": "42", "expectedOutput": "42"}], name="cases"
    )
    said = script(
        START
        + """
    def worse(*, item, **_):
        if item.id == "i0":
            raise ValueError("boom")
        return "wrong"

    def fragile(*, input, **_):
        return [Evaluation(name="fragile", value=1 / (input != "q1")), Evaluation(name="stars", value=4)]

    def overall(**_):
        return Evaluation(name="overall", value="poor")

    dataset = langfuse.get_dataset("cases")
    dataset.run_experiment(name="e", run_name="good", task=lambda *, item, **_: item.input.upper(), evaluators=[exact])
    dataset.run_experiment(name="e", run_name="bad", task=worse, evaluators=[exact, fragile], run_evaluators=[overall], metadata={"model": "m"})
    since = datetime(2020, 1, 1, tzinfo=UTC)
    (bad,) = langfuse.api.experiments.list(from_start_time=since, name="bad", fields="core,scores").data
    items = langfuse.api.experiments.list_items(from_start_time=since, experiment_id=bad.id, fields="io,scores").data
    item = next(each for each in items if each.experiment_item_id == "i5")
    print(json.dumps([bad.item_count, bad.scores[0].value, item.output, sorted(s.name for s in item.scores)]))
    """
    )
    assert said == [21, "poor", "wrong", ["exact", "fragile", "stars"]]
    bad, good = api.get("experiments")["experiments"]
    assert (bad["name"], bad["metadata"], bad["datasetVersion"], bad["errorCount"]) == (
        "bad",
        {"model": "m"},
        1,
        1,
    )
    exact, fragile, stars = api.summary(bad["id"], compareTo=good["id"])["scores"]
    assert (exact["verdict"], exact["pairs"], exact["errors"]) == ("regressed", 20, 1)
    assert (fragile["count"], fragile["errors"], stars["count"]) == (19, 2, 0)
    row = next(row for row in api.rows(good["id"]) if row["datasetItemId"] == "number")
    assert (row["input"], row["scoreDetails"]["exact"]["reason"]) == ("42", "compared")
    assert "experiment-item-task" in [
        each["name"] for each in api.get(f"traces/{row['traceId']}")["spans"]
    ]


def test_an_experiment_of_1500_instant_items_arrives_whole(api, script):
    api.dataset(numbered_items(1500), name="cases")
    script(
        START
        + """
    langfuse.get_dataset("cases").run_experiment(name="big", task=lambda *, item, **_: item.input.upper(), evaluators=[exact])
    print("null")
    """
    )
    (experiment,) = api.get("experiments")["experiments"]
    score = api.score(experiment["id"], "exact")
    assert (experiment["rowCount"], score["count"], score["average"]) == (1500, 1500, 1)


def test_local_data_traces_and_their_scores(api, script):
    said = script(
        START
        + """
    data = [{"input": {"q": "a"}, "expected_output": "A"}] * 2
    langfuse.run_experiment(name="local", data=data, task=lambda *, item, **_: "A", evaluators=[exact])

    @observe()
    def answer(question):
        with langfuse.start_as_current_observation(as_type="generation", name="call", model="m") as call:
            call.update(output="Hello", usage_details={"input": 3, "output": 4})
        langfuse.score_current_trace(name="liked", value=1, data_type="BOOLEAN")
        return langfuse.get_current_trace_id()

    id_ = answer("Hi")
    langfuse.flush()
    print(json.dumps([id_, [each.value for each in langfuse.api.scores.get_many(trace_id=id_).data]]))
    """
    )
    trace = api.get(f"traces/{said[0]}")
    assert (said[1], trace["models"], trace["outputTokens"], trace["input"]["args"]) == (
        [True],
        ["m"],
        4,
        ["Hi"],
    )
    score = api.score(api.get("experiments")["experiments"][0]["id"], "exact")
    assert (score["count"], score["cases"]) == (2, 1)


def test_prompts_keep_their_versions_and_labels_and_can_be_run(api, script, model):
    said = script(
        START
        + """
    langfuse.create_prompt(name="a/b", prompt="Old {{input}}", labels=["production"], config={"t": 0}, tags=["x"])
    langfuse.create_prompt(name="a/b", prompt="New {{input}}")
    old = langfuse.get_prompt("a/b", cache_ttl_seconds=0)
    langfuse.update_prompt(name="a/b", version=2, new_labels=["production"])
    new = langfuse.get_prompt("a/b", cache_ttl_seconds=0)
    system = {"role": "system", "content": "{{input}}"}
    langfuse.create_prompt(name="chat", type="chat", prompt=[system])
    langfuse.create_prompt(name="chat", type="chat", prompt=[system, {"type": "placeholder", "name": "past"}])
    chat = langfuse.get_prompt("chat", label="latest", type="chat").compile(input="x", past=[{"role": "user", "content": "y"}])
    print(json.dumps([old.compile(input="x"), old.config, new.labels, new.tags, [each["content"] for each in chat]]))
    """
    )
    assert said == ["Old x", {"t": 0}, ["production", "latest"], ["x"], ["x", "y"]]
    dataset = api.dataset(numbered_items(1))
    api.run(dataset, model, prompt={"name": "chat", "version": 1})
    assert model.requests[0]["messages"] == [{"role": "system", "content": "q0"}]
    unfillable = api.run_request(dataset, model, prompt={"name": "chat"})
    assert "placeholder" in refused(api.http.post("runs", json=unfillable), 400)


def test_the_requests_of_older_sdks_make_the_same_rows_in_any_order(api):
    api.dataset(numbered_items(2), name="cases")
    with httpx.Client(
        base_url=f"{api.url}/langfuse/api/public/", auth=("any", api.key), trust_env=False
    ) as old:
        for n, order in enumerate(("link span score", "score span link")):
            root = span({"langfuse.observation.output": f"Q{n}"})
            scope = {"scope": {"name": "langfuse-sdk", "version": "3.15.0"}, "spans": [root]}
            score = {"traceId": root["traceId"], "name": "s", "value": n}
            requests = {
                "link": (
                    "dataset-run-items",
                    {"runName": "r", "datasetItemId": f"i{n}", "traceId": root["traceId"]},
                ),
                "span": ("otel/v1/traces", {"resourceSpans": [{"scopeSpans": [scope]}]}),
                "score": (
                    "ingestion",
                    {"batch": [{"id": "e", "type": "score-create", "body": score}]},
                ),
            }
            for path, body in map(requests.get, order.split()):
                assert old.post(path, json=body).is_success
        assert len(old.get("datasets/cases/runs/r").json()["datasetRunItems"]) == 2
        assert "does not offer Langfuse's GET /api/public/models" in refused(old.get("models"), 404)
        refused(old.get("projects", auth=("any", "wrong")), 401)
    rows = api.rows(api.get("experiments")["experiments"][0]["id"])
    assert [(row["input"], row["output"], row["scores"]) for row in rows] == [
        ("q0", "Q0", {"s": 0}),
        ("q1", "Q1", {"s": 1}),
    ]


def test_a_row_holds_what_its_task_saw_though_the_item_was_edited(api, script):
    kept = {"input": 1.5, "expectedOutput": '{"a": 1}', "metadata": {"n": 1, "text": "2"}}
    dataset = api.dataset([{"id": "kept", **kept}, {"id": "edited", "input": "old"}], name="cases")
    script(
        START
        + """
    fetched = langfuse.get_dataset("cases")
    langfuse.create_dataset_item(dataset_name="cases", id="edited", input="new", expected_output="NEW", metadata={"k": 1})
    fetched.run_experiment(name="e", task=lambda *, item, **_: "answer")
    print("null")
    """
    )
    (experiment,) = api.get("experiments", datasetId=dataset)["experiments"]
    assert {
        row["datasetItemId"]: list(map(row.get, ("input", "expected", "metadata")))
        for row in api.rows(experiment["id"])
    } == {"kept": list(kept.values()), "edited": ["old", None, None]}


def send_row(api, headers=None, resource=None):
    """Returns the answer, and the row's trace id."""
    row = span({"langfuse.experiment.id": "run", "langfuse.observation.output": "A"})
    row["attributes"] += pairs({"langfuse.experiment.item.root_observation_id": row["spanId"]})
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": [row]}]}
    url = f"{api.url}/langfuse/api/public/otel/v1/traces"
    return api.http.post(url, json={"resourceSpans": [group]}, headers=headers), row["traceId"]


def test_a_row_and_its_trace_are_in_one_project(root, api, new_api):
    answer, trace_id = send_row(root, headers={"x-evaltrail-project": api.project})
    assert answer.status_code == 400
    refused(root.http.get(f"traces/{trace_id}"), 404)
    answer, trace_id = send_row(api, resource={"evaltrail.project": new_api().project})
    assert (answer.json(), api.get(f"traces/{trace_id}")["name"]) == ({}, "step")
    assert api.get("experiments")["experiments"][0]["rowCount"] == 1


def test_a_fault_of_ours_makes_the_exporter_send_its_rows_again(own_stack):
    sql(own_stack, "ALTER TABLE experiment.experiments RENAME external_id TO broken")
    assert send_row(own_stack.api)[0].status_code == 503


def test_a_row_counts_the_tokens_of_its_task_and_not_its_judge(api, script):
    script(
        START
        + """
    import time

    def call(**_):
        for _ in "12":
            with langfuse.start_as_current_observation(as_type="generation", name="call", model="m", usage_details={"input": 3, "output": 4}):
                time.sleep(0.05)
            langfuse.flush()
        return []

    for name, evaluators in (("alone", []), ("judged", [call])):
        langfuse.run_experiment(name=name, data=[{"input": "q"}], task=call, evaluators=evaluators)
    print("null")
    """
    )
    alone, judged = api.get("experiments")["experiments"]
    for id_ in (alone["id"], judged["id"]):
        eventually(lambda id_=id_: api.rows(id_)[0]["metrics"].get("prompt_tokens"))
        metrics = api.rows(id_)[0]["metrics"]
        assert (metrics["prompt_tokens"], metrics["completion_tokens"]) == (6, 8)
