"""The values before and after each kind of event."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.audit.support import newest, told, values, values_of
from tests.scheduler.support import fire, save
from tests.support import numbered_items, ok
from tests.trace.support import exchange, send

SECRET = "sk-never-shown"


def test_an_edit_shows_each_field_that_it_changed_and_its_message(api):
    route = f"datasets/{api.dataset(numbered_items(3))}"
    edits = [{"id": "i1", "expectedOutput": None, "tags": ["t"]}, {"id": "n", "input": 1 << 70}]
    api.post(f"{route}/items", items=[*edits, {"id": "i2", "input": "q2"}], message="why")
    api.post(f"{route}/items:archive", ids=["i0"])
    api.post(f"{route}/items:delete", ids=["i2"])
    api.post(f"{route}:restore", version=1)

    assert told(api, "ItemsWritten") == {
        ("item", "i1", "changed"): {"expectedOutput": ("Q1", None), "tags": (..., ["t"])},
        ("item", "n", "added"): {"input": (..., 1 << 70), "status": (..., "active")},
    }
    assert api.get(f"audit/{newest(api, 'ItemsWritten')['id']}")["details"] == {
        "change": {"version": 2, "added": 1, "changed": 1, "removed": 0, "itemCount": 4},
        "message": "why",
    }
    assert values(api, "ItemsArchived") == {"status": ("active", "archived")}
    assert values(api, "ItemsDeleted")["expectedOutput"] == ("Q2", ...)
    assert [key[1:] for key in told(api, "VersionRestored")] == [
        ("i0", "changed"),
        ("i1", "changed"),
        ("i2", "added"),
        ("n", "removed"),
    ]


def test_changes_come_in_pages(api):
    ids = [item["id"] for item in numbered_items(7)]
    api.dataset(numbered_items(7))
    api.experiment({"id": id_, "input": 1} for id_ in ids)
    for type_ in ("ItemsWritten", "RowsWritten"):
        route = f"audit/{newest(api, type_)['id']}"
        assert len(api.get(route, limit=3)["changes"]) == 3
        assert [each["id"] for each in api.all(route, "changes", limit=3)] == ids


def test_a_datasets_settings_schemas_and_labels(api):
    dataset = api.dataset(numbered_items(1), name="a", description="d", inputSchema={"title": "t"})
    route = f"datasets/{dataset}"
    api.patch(route, name="b", description="", inputSchema={"type": "string"})
    for version in (0, 1):
        ok(api.http.put(f"{route}/labels/prod", json={"version": version}))
    ok(api.http.delete(f"{route}/labels/prod"))
    ok(api.http.delete(route))

    assert values(api, "DatasetCreated")["description"] == (..., "d")
    assert values(api, "DatasetUpdated") == {"name": ("a", "b"), "description": ("d", ...)}
    assert values(api, "SchemasChanged") == {"inputSchema": ({"title": "t"}, {"type": "string"})}
    assert told(api, "LabelSet") == {("label", "prod", "changed"): {"version": (0, 1)}}
    assert told(api, "LabelRemoved") == {("label", "prod", "removed"): {"version": (1, ...)}}
    assert values(api, "DatasetDeleted") == {"deleted": (..., True)}


def test_an_experiments_settings_rows_feedback_and_gate(api):
    id_ = api.experiment([{"id": "r", "input": "q", "output": "a", "scores": {"s": 1}}], tags=["t"])
    route = f"experiments/{id_}"
    api.patch(route, tags=[], description="d")
    api.post(f"{route}/feedback", feedback=[{"id": "r", "scores": {"s": 0}, "expected": "b"}])
    api.post(f"{route}/rows", rows=[{"id": "r", "output": "c", "scores": {"u": 0.5}}])
    api.post(f"{route}:gate", noBase=True, min={"u": 0.9})

    assert values(api, "ExperimentUpdated") == {"description": (..., "d"), "tags": (["t"], ...)}
    feedback = values(api, "FeedbackAdded")
    assert (feedback["scores.s"], feedback["expected"]) == ((1, 0), (..., "b"))
    written = values(api, "RowsWritten")
    assert (written["output"], written["scores.u"]) == (("a", "c"), (..., 0.5))
    assert "scores.s" not in written  # The review still outranks the row's own score.
    decision = api.get(f"audit/{newest(api, 'GateDecided')['id']}")["details"]
    assert (decision["outcome"], decision["request"]["min"]) == ("failed", {"u": 0.9})
    assert "failed" in [check["outcome"] for check in decision["checks"]]


def test_the_changes_of_writes_that_race_add_up_to_the_rows(api):
    """Such writes share envelopes, and each event must still tell only its own part."""
    chance, id_ = random.Random(9), api.experiment()

    def write(rows):
        api.post(f"experiments/{id_}/rows", rows=rows)

    def row():
        field = chance.choice(["input", "output", "expected", "metadata"])
        return {"id": chance.choice("abcd"), field: chance.randrange(99)}

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, [[row() for _ in range(chance.randint(1, 3))] for _ in range(40)]))
    events, rows = api.all("audit", "events", type="RowsWritten")[::-1], {}
    for event in events:
        for change in api.get(f"audit/{event['id']}")["changes"]:
            assert change["type"] == ("changed" if change["id"] in rows else "added")
            state = rows.setdefault(change["id"], {})
            for name, (before, after) in values_of(change).items():
                assert state.get(name, ...) == before
                state[name] = after
    assert len(events) == 40
    for final in api.rows(id_):
        assert rows[final["id"]] == {
            name: final[name]
            for name in ("input", "output", "expected", "metadata")
            if name in final
        }


def test_events_tell_the_same_in_any_order_and_as_more_are_written(api):
    chance, id_, last, wanted = random.Random(4), api.experiment(), {}, {}
    for number in range(30):
        rows = [{"id": each, "output": number} for each in chance.sample("abcdefgh", 2)]
        api.post(f"experiments/{id_}/rows", rows=rows)
        event = newest(api, "RowsWritten")["id"]
        wanted[event] = [(last.get(row["id"], ...), number) for row in rows]
        last |= {row["id"]: number for row in rows}
        for asked in chance.sample(list(wanted), min(2, len(wanted))):
            changes = api.get(f"audit/{asked}")["changes"]
            assert [values_of(each)["output"] for each in changes] == wanted[asked]


def test_a_runs_states_and_results(api, model):
    run = api.run(api.dataset(numbered_items(1)), model)["id"]
    api.ended(api.post(f"runs/{run}:rescore", evaluators=[{"type": "contains"}])["id"])

    assert told(api, "RunCreated")["run", run, "added"]["model"] == (..., "fake")
    assert values(api, "RunEnded") == {"status": ("running", "completed")}
    before, after = values(api, "RunRescored")["evaluators"]
    assert [each["type"] for each in after] == [before[0]["type"], "contains"]
    assert values(api, "ResultsRecorded")["scores.contains"] == (..., 1)


def test_secrets_show_only_that_they_changed(api, model):
    connection = api.connection(model, apiKey=SECRET, headers={"x-token": SECRET})
    api.patch(f"connections/{connection}", apiKey=f"{SECRET}-2", maxConcurrency=3)
    ok(api.http.delete(f"connections/{connection}"))
    schedule = save(api, model, items=1, webhookUrl=f"{model.url}/{SECRET}")
    api.patch(f"schedules/{schedule['id']}", webhookUrl=f"{model.url}/{SECRET}-2", enabled=False)
    key = api.post("keys", name="k", role="editor")
    ok(api.http.delete(f"keys/{key['id']}"))

    assert values(api, "ConnectionUpdated") == {"maxConcurrency": (..., 3), "apiKey": "secret"}
    assert values(api, "ConnectionDeleted")["baseUrl"] == (model.url, ...)
    assert values(api, "ScheduleUpdated") == {"enabled": (True, False), "webhook": "secret"}
    assert values(api, "KeyRevoked")["role"] == ("editor", ...)
    everything = api.http.get("audit/export?values=true").text
    for hidden in (SECRET, key["key"], schedule["webhookSecret"], "digest", "sealed"):
        assert hidden not in everything


def test_a_firing_moves_a_schedules_baseline(api, model):
    schedule = save(api, model, items=1, every={"days": 1})
    run = fire(api, schedule)["runId"]
    api.patch(f"schedules/{schedule['id']}", baselineExperimentId=None, every={"days": 2})

    assert values(api, "FiringEnded") == {"baselineExperimentId": (..., run)}
    assert values(api, "ScheduleUpdated") == {
        "baselineExperimentId": (run, ...),
        "every.days": (1, 2),
    }


def test_prompts_evaluators_projects_and_trace_scores(api):
    first, second = (
        api.post("prompts", name="p", template=f"{n} {{{{input}}}}", labels=["prod"])["id"]
        for n in "12"
    )
    evaluator = api.post("evaluators", name="e", type="regex", pattern="a")["id"]
    api.patch(f"evaluators/{evaluator}", pattern="b")
    api.patch(f"projects/{api.project}", name=api.project)
    api.patch(f"projects/{api.project}", retentionDays=90)
    traced = exchange("q", "a")
    ok(send(api, traced))
    for value in (1, 2):
        score = {"id": "s", "traceId": traced["traceId"], "name": "stars", "value": value}
        api.post("trace-scores", scores=[score])

    saved = told(api, "PromptSaved")
    assert saved["prompt", first, "changed"] == {"labels": (["prod"], ...)}
    assert saved["prompt", second, "added"]["template"] == (..., "2 {{input}}")
    assert values(api, "EvaluatorSaved") == {"pattern": ("a", "b"), "version": (1, 2)}
    assert values(api, "ProjectRenamed")["name"][1] == api.project
    assert values(api, "RetentionChanged") == {"retentionDays": (..., 90)}
    assert told(api, "TraceScoresWritten") == {("score", "s", "changed"): {"value": (1, 2)}}
