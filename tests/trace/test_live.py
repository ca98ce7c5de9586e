import threading
import time

import pytest

from harness.stack import eventually
from tests.support import failure, ok, refused, sql
from tests.trace.support import exchange, send, span


def scored(api, name):
    return {each["traceId"]: each for each in api.all("trace-scores", "scores", name=name)}


def watch(api, name, **live):
    return api.post("evaluators", name=name, type="regex", pattern="a", live=live)["id"]


def test_filters_sampling_the_cap_and_pausing_decide_which_traces_are_scored(api):
    watch(api, "all")
    watch(api, "filtered", tags=["vip"], model="m")
    watch(api, "sampled", samplingRate=0.5)
    watch(api, "capped", hourlyCap=7)
    api.patch(f"evaluators/{watch(api, 'paused')}", live={"active": False})
    chosen, of_a_row = (
        exchange("q", "a", **{"tag.tags": ["vip"], "llm.model_name": "m"}),
        exchange("q", "a"),
    )
    api.experiment([{"traceId": of_a_row["traceId"]}])
    sent, hour = [chosen, *(exchange("q", "b") for _ in range(99))], time.gmtime().tm_hour
    ok(send(api, of_a_row, span(), exchange("q", "a", **{"oodle.experiment.id": "e"}), *sent))

    eventually(lambda: len(scored(api, "all")) == 100)
    assert set(scored(api, "all")) == {each["traceId"] for each in sent}
    eventually(lambda: scored(api, "filtered"))
    assert {id_: each["value"] for id_, each in scored(api, "filtered").items()} == {
        chosen["traceId"]: 1
    }
    assert (20 < len(scored(api, "sampled")) < 80, scored(api, "paused")) == (True, {})
    assert len(scored(api, "capped")) == 7 or time.gmtime().tm_hour != hour


def test_a_judge_sees_the_mapped_values_once_and_its_failure_is_no_zero(api, judge):
    variables = {
        "input": "input.messages.-1.content",
        "context": "search:output.0",
        "metadata.plan": "attributes.app.plan",
    }
    prompt = "{{input}}|{{output}}|{{context}}|{{metadata.plan}}"
    saved = api.post("evaluators", **api.judge(judge, prompt=prompt, live={"variables": variables}))
    root = exchange(
        '{"messages": [{"content": "old"}, {"content": "new"}]}', "a", **{"app.plan": "pro"}
    )
    ok(send(api, root, span({"output.value": '["doc"]'}, root, name="search")))
    score = eventually(lambda: scored(api, "judge"))[root["traceId"]]
    assert (score["value"], score["comment"], score["actor"]["id"]) == (1, "fine", saved["id"])

    judge.answer, later = lambda _text: failure(401), exchange("q", "a")
    ok(send(api, root, later))
    failed = eventually(lambda: scored(api, "judge").get(later["traceId"]))
    assert ("value" in failed, "401" in failed["error"]) == (False, True)
    assert [text.partition("\n")[0] for text in judge.prompts] == [
        "new|a|doc|pro",
        "|a|{{context}}|{{metadata.plan}}",
    ]


def fall_silent(api, stack, child):
    """As if the trace's only span had come an hour ago."""
    ok(send(api, child))
    api.get("traces")
    where = f"WHERE trace_id = '{child['traceId']}'"
    sql(stack, f"UPDATE trace.spans SET received_at = now() - interval '1 hour' {where}")
    sql(stack, f"UPDATE trace.unjudged SET due_at = now() {where}")


def test_a_late_root_replaces_the_score_of_its_child(api, stack):
    watch(api, "all")
    watch(api, "named", traceName="search")
    root = exchange("q", "final")
    fall_silent(api, stack, span({"output.value": "docs"}, root, name="search"))

    def score(name, root_span_id):
        found = scored(api, name).get(root["traceId"])
        return found and found["metadata"]["rootSpanId"] == root_span_id and found

    assert [eventually(lambda n=n: score(n, None))["value"] for n in ("all", "named")] == [0, 0]
    ok(send(api, root))
    assert eventually(lambda: score("all", root["spanId"]))["value"] == 1
    assert "skipped" in eventually(lambda: score("named", root["spanId"]))
    assert len(api.get(f"traces/{root['traceId']}")["scores"]) == 2


def test_a_root_that_comes_while_its_child_is_judged_is_judged_too(api, stack, judge):
    api.post("evaluators", **api.judge(judge, prompt="{{output}}", live={}))
    root, usual = exchange("q", "final"), judge.answer
    asked, has_root = threading.Event(), threading.Event()

    def answer(text):
        asked.set()
        has_root.wait(60)
        return usual(text)

    judge.answer = answer
    fall_silent(api, stack, span({"output.value": "docs"}, root))
    eventually(asked.is_set)
    ok(send(api, root))
    api.get("traces")
    has_root.set()
    eventually(lambda: len(judge.prompts) == 2)
    assert [text.partition("\n")[0] for text in judge.prompts] == ["docs", "final"]


def test_an_evaluator_that_cannot_run_gives_an_error(api, judge):
    saved = api.post("evaluators", **api.judge(judge, live={}))
    ok(api.http.delete(f"connections/{saved['connectionId']}"))
    ok(send(api, exchange("q", "a")))
    (score,) = eventually(lambda: scored(api, "judge")).values()
    assert "connection" in score["error"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "exact_match", "live": {}}, "nothing to compare with"),
        ({"live": {"samplingRate": 50}}, "from 0 to 1"),
        ({"live": {"variables": {"question": "input"}}}, '"question"'),
        ({"live": {"variables": {"input": "$.q"}}}, "must be like"),
    ],
)
def test_a_bad_rule_is_refused(api, fields, message):
    body = fields if "type" in fields else {"type": "regex", "pattern": "a", **fields}
    assert message in refused(api.http.post("evaluators", json=body), 400)
