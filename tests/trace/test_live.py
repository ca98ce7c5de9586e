import time

import pytest

from harness.stack import eventually
from tests.support import failure, ok, refused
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
