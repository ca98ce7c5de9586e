import asyncio
import random

import numpy as np
import pytest

from evaltrail.experiment.summary import betting
from harness.stack import eventually
from tests.support import failure, numbered_items, refused

# FakeModel's 100 and 75 tokens come to a cent.
PRICED = {"prices": {"fake": {"input": 25, "output": 100}}}


def test_a_run_stops_within_its_max_cost_and_goes_on_with_a_higher_one(api, model, judge):
    evaluators = [api.judge(judge, connection=PRICED)]
    run = api.run(
        api.dataset(numbered_items(50)),
        model,
        connection=PRICED,
        evaluators=evaluators,
        maxCost=0.255,
        concurrency=64,
    )
    assert (run["status"], run["stopCause"], run["cost"]) == (
        "completed",
        "cost",
        pytest.approx(0.24),
    )
    assert (len(model.requests), len(judge.requests)) == (12, 12)
    assert "after 12 of 50 rows" in api.summary(run["id"])["stopReason"]
    metrics = api.rows(run["id"])[0]["metrics"]
    assert (metrics["cost"], metrics["judge_cost"]) == (0.01, 0.01)
    assert api.post(f"experiments/{run['id']}:gate", noBase=True)["outcome"] == "undecided"

    assert 'higher "maxCost"' in refused(api.http.post(f"runs/{run['id']}:retry"), 409)
    run = api.ended(api.post(f"runs/{run['id']}:retry", maxCost=2)["id"])
    assert (run["stopReason"], run["cost"], len(model.requests)) == (None, pytest.approx(1), 50)


def test_a_max_cost_that_cannot_be_measured_fails_the_run_at_its_first_call(api, model):
    model.answer = lambda _text: {"choices": [{"message": {"content": "no usage"}}]}
    run = api.run(api.dataset(numbered_items(50)), model, connection=PRICED, maxCost=1)
    assert (run["status"], "told no cost" in run["error"], len(model.requests)) == (
        "failed",
        True,
        1,
    )


def test_only_the_very_same_request_is_reused_and_only_when_asked(api, model, judge):
    dataset, connection = api.dataset(numbered_items(10)), api.connection(model, **PRICED)

    def calls(**fields):
        model.requests = []
        run = api.run(dataset, model, connectionId=connection, **fields)
        return run, len(model.requests)

    calls()
    source, count = calls()
    assert count == 10
    edits = [{"id": "i0", "input": "edited"}, {"id": "i1", "expectedOutput": "other"}]
    api.post(f"datasets/{dataset}/items", items=edits)
    run, count = calls(reuseOutputs=True)
    assert (count, run["reusedOutputs"], run["cost"]) == (1, 9, 0.01)
    rows = {row["datasetItemId"]: row for row in api.rows(run["id"])}
    assert ("reusedFrom" in rows["i0"], rows["i1"]["reusedFrom"]) == (False, source["id"])
    assert (rows["i1"]["scores"], rows["i2"]["scores"]) == ({"exact_match": 0}, {"exact_match": 1})
    assert calls(reuseOutputs=True, repetitions=2)[1] == 10
    assert calls(reuseOutputs=True, parameters={"temperature": 1})[1] == 10
    assert calls(reuseOutputs=True, prompt={"template": "{{input}}!"})[1] == 10
    api.patch(f"connections/{connection}", baseUrl=judge.url)
    assert calls(reuseOutputs=True)[0]["reusedOutputs"] == 0


def changes(generator, falls, rises, count=2000):
    return generator.choice([-1.0, 1.0, 0.0], count, p=[falls, rises, 1 - falls - rises])


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator: changes(generator, 0.05, 0.05),
        lambda generator: changes(generator, 0.25, 0.25),
        lambda generator: generator.uniform(0, 1, 2000) - generator.uniform(0, 1, 2000),
        lambda generator: np.where(generator.random(2000) < 0.1, -0.9, 0.1),
    ],
    ids=["few flips", "many flips", "graded", "skewed"],
)
def test_with_no_real_change_at_most_one_run_in_twenty_stops(draw):
    generator = np.random.default_rng(5)
    assert sum(bool(betting.settled_after(draw(generator))) for _ in range(1000)) <= 50


def test_a_ten_point_drop_is_found_with_a_tenth_of_the_calls_and_its_interval_holds():
    generator = np.random.default_rng(5)
    runs = [changes(generator, 0.13, 0.03) for _ in range(300)]
    assert np.median([betting.settled_after(each) for each in runs]) <= 200
    tests = list(map(betting.stopped_test, runs))
    assert all(p_value <= 0.05 and high < 0 for p_value, (_, high) in tests)
    assert sum(low <= -0.1 <= high for _, (low, high) in tests) >= 285


def test_a_run_stops_at_a_verdict_that_does_not_depend_on_which_answer_came_first(api, model):
    async def worse(text):
        await asyncio.sleep(0.02 if text.endswith("7") else random.random() / 500)
        return "wrong" if text.endswith("7") else text.upper()

    dataset = api.dataset(numbered_items(2000))
    base = api.run(dataset, model, concurrency=64)["id"]
    model.answer, model.requests = worse, []
    first, second = (api.run(dataset, model, stopEarly={"score": "exact_match"}) for _ in "12")

    assert (first["status"], first["stopCause"], second["baseExperimentId"]) == (
        "completed",
        "verdict",
        base,
    )
    assert len(model.requests) <= 2 * 200
    tested = [
        {
            field: api.score(run["id"], "exact_match")[field]
            for field in ("verdict", "pValue", "diffInterval")
        }
        for run in (first, second)
    ]
    assert tested[0] == tested[1]
    assert (tested[0]["verdict"], 0.02 < tested[0]["pValue"] <= 0.05) == ("regressed", True)
    compared = api.get("experiment-comparisons", experimentIds=f"{first['id']},{base}")["summaries"]
    breakdown = api.get(f"experiments/{first['id']}/breakdown", by="tag")
    said = {compared[0]["stopReason"], compared[1]["baseStopReason"], breakdown["stopReason"]}
    assert said == {first["stopReason"]}
    (reverse,) = compared[1]["scores"]
    assert (reverse["verdict"], reverse["pValue"]) == (
        "improved",
        pytest.approx(tested[0]["pValue"]),
    )


def test_a_run_that_finds_no_change_goes_to_its_end(api, model):
    dataset = api.dataset(numbered_items(300))
    api.run(dataset, model)
    run = api.run(dataset, model, stopEarly={"score": "exact_match"}, repetitions=2)
    assert (run["stopReason"], run["progress"]["evaluated"]) == (None, 600)


def test_a_cheap_first_row_does_not_open_the_floodgates(api, model, judge):
    items = [{"input": "no expected output"}, *numbered_items(200)]
    comparer = api.judge(judge, connection=PRICED, prompt="{{output}} {{expected_output}}")
    cheap = {"prices": {"fake": {"input": 0.01}}}
    fields = {"evaluators": [comparer], "maxCost": 0.025, "concurrency": 64}
    assert api.run(api.dataset(items), model, connection=cheap, **fields)["cost"] <= 0.025


def test_a_cheap_rescore_fits_in_what_is_left(api, model, judge):
    run = api.run(api.dataset(numbered_items(10)), model, connection=PRICED, maxCost=0.105)["id"]
    cheap = api.judge(judge, connection={"prices": {"fake": {"input": 0.01}}})
    assert (
        api.ended(api.post(f"runs/{run}:rescore", evaluators=[cheap])["id"])["stopReason"] is None
    )


def test_a_stop_and_its_test_outlast_a_failed_rescore(api, model, judge):
    dataset = api.dataset(numbered_items(300))
    api.run(dataset, model)
    model.answer, judge.answer = lambda _text: "wrong", lambda _text: failure(401)
    run = api.run(dataset, model, stopEarly={"score": "exact_match"})
    before = api.score(run["id"], "exact_match")
    for evaluator, status in (
        (api.judge(judge), "failed"),
        ({"type": "contains", "name": "judge"}, "completed"),
    ):
        after = api.ended(api.post(f"runs/{run['id']}:rescore", evaluators=[evaluator])["id"])
        assert (after["status"], after["stopReason"]) == (status, run["stopReason"])
        assert api.score(run["id"], "exact_match") == before


def test_a_retry_that_unsettles_the_verdict_goes_on(api, model):
    dataset = api.dataset(numbered_items(200))
    model.answer = lambda text: text.upper() if int(text[1:]) % 2 else "wrong"
    api.run(dataset, model)
    model.answer = lambda text: "wrong" if int(text[1:]) % 2 else failure(400)
    run = api.run(dataset, model, stopEarly={"score": "exact_match"})
    model.answer = lambda text: "wrong" if int(text[1:]) % 2 else text.upper()
    again = api.ended(api.post(f"runs/{run['id']}:retry")["id"])
    assert (run["stopCause"], again["stopReason"], again["progress"]["evaluated"]) == (
        "verdict",
        None,
        200,
    )


def test_answers_that_come_too_late_for_a_cancelled_run_are_still_counted(api, model):
    async def cancelling(text):
        await asyncio.to_thread(eventually, lambda: started)
        await asyncio.to_thread(api.post, f"runs/{started[0]}:cancel")
        return text

    model.answer, started = cancelling, []
    started.append(api.start(api.dataset(numbered_items(1)), model, connection=PRICED))
    assert eventually(lambda: api.get(f"runs/{started[0]}")["cost"]) == 0.01
    assert api.rows(started[0]) == []
