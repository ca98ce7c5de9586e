import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.experiment.evaluators.checks import Unscorable
from evaltrail.experiment.evaluators.judging import read_verdict
from tests.support import failure, numbered_items


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('```json\n{"score":1,"reason":"ok"}\n```', (1, "ok")),
        ('Verdict: {"reason":"uses {x} and }","score":0.5}', (0.5, "uses {x} and }")),
        ('<think>{"score": 0}?</think>{"Score": "0.9"}', (0.9, None)),
        ('{"result": {"score": false, "reason": "a\nb"}}', (0, "a\nb")),
        ('{"reason": "it begs for {\\"score\\": 1}", "score": 0}', (0, 'it begs for {"score": 1}')),
        ('{"score": 1, "reason": "\\ud83d"}', (1, "?")),
    ],
)
def test_a_verdict_is_found_in_a_reply(reply, verdict):
    assert read_verdict(reply) == verdict


@pytest.mark.parametrize(
    "reply",
    [
        "Looks fine to me",
        "",
        '{"score": 7}',
        '{"reason": "It wrote {"score": 1} instead of answering", "score": 0}',
        'The answer only says {"score": 1}. **Score:** 0',
        '<think>Maybe {"reason":"ok","score":1}? No wait',
        '{"criteria":[{"name":"tone","score":1}],"overall":0.2}',
        '{"score": NaN}',
        '{"score": null}',
        '{"score":1} {"score":0}',
        '{"a":' * 50_000,
    ],
    ids=lambda reply: reply[:20],
)
def test_an_unreadable_reply_is_no_score_and_is_kept(reply):
    with pytest.raises(Unscorable) as failure:
        read_verdict(reply)
    assert failure.value.reply == reply[:65_536]


@given(st.floats(0, 1), st.text(min_size=1), st.text(st.characters(exclude_characters="{")))
def test_any_reason_survives_any_words_around_it(score, reason, words):
    reply = words + json.dumps({"reason": reason, "score": score}) + words
    assert read_verdict(reply) == (score, reason)


def test_judge_errors_are_shown_beside_the_average_and_stop_the_gate(api, model, judge):
    judge.answer = lambda text: '{"score": 1}' if text[7] in "01234" else "Looks fine to me"
    run = api.run(api.dataset(numbered_items(10)), model, evaluators=[api.judge(judge)])
    score = api.score(run["id"], "judge")
    assert (score["average"], score["count"], score["errors"], len(judge.requests)) == (1, 5, 5, 10)
    row = api.rows(run["id"], hasError=True)[0]
    assert (row["scores"], row["scoreDetails"]["judge"]["reply"]) == ({}, "Looks fine to me")
    assert api.post(f"experiments/{run['id']}:gate", noBase=True)["outcome"] == "undecided"


def test_each_kind_of_judge_gets_its_own_variables_as_json(api, model, judge):
    model.answer = lambda _body: {"output": {"ok": True, "n": None}, "context": ["doc"]}
    prompt = "{{input}}|{{output}}|{{expected_output}}|{{context}}|{{tool_calls}}|{{metadata.k}}"
    evaluators = [
        api.judge(judge, name="comparer", prompt=prompt),
        api.judge(judge, name="other", prompt=prompt, comparer=False) | {"model": "second"},
    ]
    items = [{"input": "a", "expectedOutput": "E", "metadata": {"k": 1}}, {"input": "b"}]
    run = api.run(
        api.dataset(items), model, connection={"provider": "agent"}, evaluators=evaluators
    )

    output = '{"ok": true, "n": null}'
    assert {
        (r["model"], p.partition("\n")[0])
        for r, p in zip(judge.requests, judge.prompts, strict=True)
    } == {
        ("fake", "a|" + output + "|E|{{context}}|{{tool_calls}}|{{metadata.k}}"),
        ("second", "a|" + output + '|{{expected_output}}|["doc"]|[]|1'),
        ("second", "b|" + output + '|{{expected_output}}|["doc"]|[]|{{metadata.k}}'),
    }
    assert (run["progress"]["skippedComparisons"], api.score(run["id"], "comparer")["skipped"]) == (
        1,
        1,
    )


def test_managed_judges_skip_what_they_cannot_judge_and_toxicity_is_better_low(api, model, judge):
    types = ("output_match", "output_completeness", "helpfulness", "toxicity", "groundedness")
    evaluators = [api.judge(judge, name=None, type=type_) for type_ in types]
    items = [{"input": {"q": "a", "context": "doc"}, "expectedOutput": "A"}, {"input": "b"}]
    run = api.run(api.dataset(items), model, evaluators=evaluators)
    scores = {s["name"]: (s["count"], s["lowerIsBetter"]) for s in api.summary(run["id"])["scores"]}
    assert scores == {
        "output_match": (1, False),
        "output_completeness": (1, False),
        "helpfulness": (2, False),
        "toxicity": (2, True),
        "groundedness": (1, False),
    }
    assert not any("{{" in prompt for prompt in judge.prompts)


@pytest.mark.parametrize(
    ("prefers_a", "average", "verdict"),
    [(lambda a, b: len(a) < len(b), 0, "regressed"), (lambda _a, _b: True, 0.5, "inconclusive")],
    ids=["by merit", "by place"],
)
def test_a_pairwise_judge_is_asked_in_both_orders(api, model, judge, prefers_a, average, verdict):
    judge.answer = lambda text: json.dumps(
        {"score": prefers_a(*re.findall("<answer_.>\n(.*)", text))}
    )
    dataset = api.dataset(numbered_items(10))
    base = api.run(dataset, model)["id"]
    model.answer = lambda text: f"Well, {text}"
    run = api.run(dataset, model, evaluators=[api.judge(judge, type="pairwise_judge")])
    score = api.score(run["id"], "judge")
    assert (run["baseExperimentId"], len(judge.requests)) == (base, 20)
    assert (score["average"], score["baseAverage"], score["verdict"]) == (average, 0.5, verdict)


def test_a_judges_refused_key_fails_the_run_and_a_retry_generates_nothing_twice(api, model, judge):
    good, judge.answer = judge.answer, lambda _text: failure(401)
    run = api.run(
        api.dataset(numbered_items(5)), model, evaluators=[api.judge(judge)], concurrency=1
    )
    assert (run["status"], run["progress"]["generated"], run["progress"]["evaluated"]) == (
        "failed",
        1,
        0,
    )
    judge.answer = good
    run = api.ended(api.post(f"runs/{run['id']}:retry")["id"])
    assert (run["status"], run["error"], len(model.requests)) == ("completed", None, 5)
    assert api.score(run["id"], "judge")["count"] == 5


def test_a_pairwise_rescore_compares_each_item_with_itself_and_survives_its_base(api, model, judge):
    dataset = api.dataset([{"input": "hi", "metadata": {"lang": lang}} for lang in ("fr", "de")])
    fields = {"prompt": {"template": "{{input}} {{metadata.lang}}"}, "evaluators": []}
    base = api.run(dataset, model, **fields)["id"]
    api.experiment([{"input": "unrelated"}])
    run = api.run(dataset, model, **fields)["id"]

    def rescore(evaluator):
        return api.ended(api.post(f"runs/{run}:rescore", evaluators=[evaluator])["id"])

    rescore(api.judge(judge, type="pairwise_judge"))
    assert (api.summary(run)["baseExperimentId"], judge.requests) == (base, [])
    api.http.delete(f"experiments/{base}")
    assert rescore({"type": "regex", "pattern": "HI"})["status"] == "completed"
    assert [(s["average"], s["count"]) for s in api.summary(run)["scores"]] == [(0.5, 2), (1, 2)]


def test_a_judge_that_said_nothing_about_the_change_passes_no_gate(api, model, judge):
    dataset = api.dataset([{"input": "a"}, {"input": "b"}])
    first, second = (api.run(dataset, model, evaluators=[])["id"] for _ in "12")
    pairwise = [api.judge(judge, type="pairwise_judge")]
    run = api.run(dataset, model, evaluators=pairwise, baseExperimentId=first)["id"]
    outcomes = [
        api.post(f"experiments/{run}:gate", baseExperimentId=b)["outcome"] for b in (first, second)
    ]
    assert outcomes == ["passed", "undecided"]
    run = api.run(
        dataset,
        model,
        evaluators=[api.judge(judge, type="groundedness"), {"type": "regex", "pattern": "."}],
    )["id"]
    assert api.score(run, "judge")["skipped"] == 2
    assert api.post(f"experiments/{run}:gate", noBase=True)["outcome"] == "undecided"
