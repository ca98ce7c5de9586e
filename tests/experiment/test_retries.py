import asyncio

from harness.stack import eventually
from tests.support import failure, numbered_items, refused


def again(api, run, verb, **fields):
    return api.ended(api.post(f"runs/{run['id']}:{verb}", **fields)["id"])


def test_a_retry_redoes_only_what_failed(api, model, judge):
    model.answer = lambda text: failure(400) if text in ("q3", "q50", "q99") else text.upper()
    good, judge.answer = judge.answer, lambda text: "?" if "Q7\n" in text else good(text)
    evaluators = [{"type": "exact_match"}, api.judge(judge)]
    run = api.run(api.dataset(numbered_items(100)), model, evaluators=evaluators, concurrency=64)
    api.post(f"experiments/{run['id']}/feedback", feedback=[{"id": "i3#1", "comment": "kept"}])
    model.answer, judge.answer, model.requests, judge.requests = str.upper, good, [], []

    run = again(api, run, "retry")
    assert (sorted(model.prompts), len(judge.requests)) == (["q3", "q50", "q99"], 4)
    assert (run["status"], run["progress"]["evaluated"], run["progress"]["failed"]) == (
        "completed",
        100,
        0,
    )
    assert [(s["count"], s["errors"]) for s in api.summary(run["id"])["scores"]] == [(100, 0)] * 2
    (row,) = [row for row in api.rows(run["id"]) if row["id"] == "i3#1"]
    assert (row["output"], "error" in row, row["comments"][0]["text"]) == ("Q3", False, "kept")
    assert api.get("audit", type="RunRetried")["events"][0]["entityId"] == run["id"]


def test_rescoring_generates_nothing_and_uses_corrected_expected_outputs(api, model):
    items = [
        *numbered_items(8),
        {"id": "x", "input": "x", "expectedOutput": "wrong"},
        {"input": "y"},
    ]
    run = api.run(api.dataset(items), model, evaluators=[{"type": "regex", "pattern": "Q"}])
    api.post(f"experiments/{run['id']}/feedback", feedback=[{"id": "x#1", "expected": "X"}])
    saved = api.post("evaluators", name="exact", type="exact_match")["id"]

    run = again(api, run, "rescore", evaluatorIds=[saved])
    assert (run["status"], len(model.requests), run["progress"]["skippedComparisons"]) == (
        "completed",
        10,
        1,
    )
    scores = api.summary(run["id"])["scores"]
    assert [(s["name"], s["average"], s["count"]) for s in scores] == [
        ("exact", 1, 9),
        ("regex", 0.8, 10),
    ]
    again(api, run, "rescore", evaluators=[{"name": "regex", "type": "contains"}])
    replaced = api.score(run["id"], "regex")
    assert (replaced["average"], replaced["count"], replaced["skipped"]) == (1, 9, 1)


def test_a_cancelled_run_stays_cancelled_when_rescored_and_a_retry_completes_it(api, model):
    async def three_only(text):
        await asyncio.sleep(0 if text in ("q0", "q1", "q2") else 3600)
        return text.upper()

    model.answer = three_only
    run = {"id": api.start(api.dataset(numbered_items(10)), model, concurrency=1, evaluators=[])}
    eventually(lambda: len(api.rows(run["id"])) == 3)
    assert "under way" in refused(api.http.post(f"runs/{run['id']}:retry"), 409)
    api.post(f"runs/{run['id']}:cancel")
    model.answer = str.upper

    rescored = again(api, run, "rescore", evaluators=[{"type": "exact_match"}])
    assert (rescored["status"], api.score(run["id"], "exact_match")["count"]) == ("cancelled", 3)
    assert again(api, run, "retry")["status"] == "completed"
    assert (api.score(run["id"], "exact_match")["count"], len(model.requests)) == (10, 11)


def test_scores_that_await_a_changed_judge_are_not_mixed_with_its_new_ones(api, model, judge):
    async def stalling(text):
        await asyncio.sleep(0 if "Q0" in text else 3600)
        return '{"score": 0}'

    run = api.run(api.dataset(numbered_items(4)), model, evaluators=[api.judge(judge)])
    judge.answer = stalling
    api.post(
        f"runs/{run['id']}:rescore", evaluators=[api.judge(judge, prompt="Strictly: {{output}}")]
    )
    eventually(lambda: api.get(f"runs/{run['id']}")["progress"]["evaluated"] == 1)
    api.post(f"runs/{run['id']}:cancel")
    score = api.score(run["id"], "judge")
    assert (score["average"], score["count"]) == (0, 1)


def test_items_that_fail_again_do_not_fail_a_retry(api, model):
    model.answer = lambda text: failure(403) if int(text[1:]) % 4 == 0 else text.upper()
    run = again(api, api.run(api.dataset(numbered_items(100)), model, concurrency=1), "retry")
    assert (run["status"], run["progress"]["failed"], len(model.requests)) == ("completed", 25, 125)


def test_a_rescore_runs_only_what_it_names_and_leaves_the_rest_for_a_retry(api, model, judge):
    run = api.run(api.dataset(numbered_items(6)), model)
    good, judge.answer = judge.answer, lambda _text: failure(401)
    assert 'the judge "judge"' in again(api, run, "rescore", evaluators=[api.judge(judge)])["error"]
    assert again(api, run, "rescore", evaluators=[{"type": "contains"}])["status"] == "completed"
    assert (api.score(run["id"], "contains")["count"], api.score(run["id"], "judge")["errors"]) == (
        6,
        6,
    )
    judge.answer = good
    again(api, run, "retry")
    assert api.score(run["id"], "judge")["count"] == 6
