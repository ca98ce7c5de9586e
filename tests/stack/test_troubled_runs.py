"""Runs while workers die and the provider misbehaves."""

import asyncio
import random

from harness.stack import eventually
from tests.support import failure, numbered_items, replica


def test_ten_thousand_items_end_as_one_row_each(own_stack, model, judge):
    chance = random.Random(5)

    async def unreliably(answer):
        match chance.choices(range(5), [960, 20, 15, 1, 4])[0]:
            case 1:
                return failure(429, **{"retry-after-ms": "20"})
            case 2:
                return failure(500)
            case 3:
                await asyncio.sleep(3600)
            case 4:
                return failure(200, "<garbage")
        return answer

    model.answer = lambda text: unreliably(text.upper())
    judge.answer = lambda _text: unreliably('{"score": 1}')
    api, impatient = own_stack.api, {"timeoutSeconds": 2}
    run = api.start(
        api.dataset(numbered_items(10_000)),
        model,
        connection=impatient,
        evaluators=[{"type": "exact_match"}, api.judge(judge, connection=impatient)],
        concurrency=128,
    )
    with replica(own_stack, "worker"):
        for calls in (1500, 4000):
            eventually(lambda calls=calls: len(model.requests) > calls)
            own_stack.kill("worker")
        eventually(lambda: len(model.requests) > 7000)
    ended = api.ended(run, 120)

    rows = api.rows(run)
    assert ended["status"] == "completed"
    assert sorted(row["input"] for row in rows) == sorted(f"q{n}" for n in range(10_000))
    exact, judged = api.summary(run)["scores"]
    assert 0 < exact["errors"] < judged["errors"] < 200
    for score in (exact, judged):
        assert (score["average"], score["count"] + score["errors"]) == (1, 10_000)
    assert len(model.requests) < 12_500

    model.answer, judge.answer = str.upper, lambda _text: '{"score": 1}'
    model.requests, judge.requests = [], []
    api.ended(api.post(f"runs/{run}:retry")["id"])
    assert (len(model.requests), len(judge.requests)) == (exact["errors"], judged["errors"])
    assert [score["count"] for score in api.summary(run)["scores"]] == [10_000] * 2


def test_with_no_worker_alive_a_run_says_so_and_then_goes_on(own_stack, model):
    api, worker = own_stack.api, own_stack.process("worker")
    worker.suspend()
    try:
        run = api.start(api.dataset(numbered_items(10)), model)
        assert "no worker" in eventually(lambda: api.get(f"runs/{run}").get("warning"))
    finally:
        worker.resume()
    ended = api.ended(run)
    assert (ended["progress"]["evaluated"], "warning" in ended) == (10, False)
