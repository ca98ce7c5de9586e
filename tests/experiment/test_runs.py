import asyncio
import contextlib
import json
import time

import grpc
import pytest
from aiohttp import web

from evaltrail.api.v1.work_pb2 import ClaimSliceRequest
from evaltrail.api.v1.work_pb2_grpc import WorkServiceStub
from harness.provider import completion
from harness.stack import eventually
from tests.support import failure, numbered_items, ok, refused

SECRET = "sk-dummy-0123456789"


def test_a_run_sends_each_prompt_and_scores_each_output(api, model):
    items = [*numbered_items(3), {"input": "q3", "expectedOutput": "other"}, {"input": "a\0b"}]
    dataset = api.dataset(items, name="cases")
    model.answer = lambda text: text.removeprefix("Say: ").upper()
    started = api.start(
        dataset, model, prompt={"template": "Say: {{input}}"}, parameters={"temperature": 0}
    )
    run = api.ended(started)

    assert (run["status"], run["name"], run["number"]) == ("completed", "cases #1", 1)
    assert run["progress"] == {
        "total": 5,
        "generated": 5,
        "evaluated": 5,
        "failed": 0,
        "skippedComparisons": 1,
    }
    assert {
        "model": "fake",
        "temperature": 0,
        "messages": [{"role": "user", "content": "Say: q0"}],
    } in model.requests
    rows = {row["input"]: row for row in api.rows(started)}
    assert (rows["q0"]["datasetItemId"], rows["q0"]["metrics"]["tokens"]) == ("i0", 175)
    assert rows["a\0b"]["output"] == "A\0B"
    (score,) = api.summary(started)["scores"]
    assert (score["average"], score["count"], score["skipped"]) == (0.75, 4, 1)
    refused(api.http.post(f"experiments/{started}/rows", json={"rows": [{"id": "x"}]}), 409)


def test_a_wide_run_keeps_to_its_concurrency_and_makes_one_row_an_item(api, model):
    in_flight, peaks = set(), []

    async def slowly(text):
        in_flight.add(text)
        peaks.append(len(in_flight))
        await asyncio.sleep(0.05)
        in_flight.remove(text)
        return text.upper()

    model.answer = slowly
    run = api.ended(api.start(api.dataset(numbered_items(1201)), model, concurrency=70))
    assert sorted(model.prompts) == sorted(row["input"] for row in api.rows(run["id"]))
    assert len(set(model.prompts)) == 1201
    assert 35 < max(peaks) <= 70


def test_runs_with_one_seed_get_one_sample_of_their_pinned_version(api, model):
    dataset = api.dataset(numbered_items(100))
    fields = {"sample": {"size": 40, "seed": 7}, "datasetVersion": 1}
    first = api.ended(api.start(dataset, model, **fields))
    api.post(
        f"datasets/{dataset}/items", items=[{"id": f"i{n}", "input": "edited"} for n in range(100)]
    )
    second = api.ended(api.start(dataset, model, concurrency=64, **fields))

    assert (second["number"], second["datasetVersion"]) == (2, 1)
    assert api.summary(second["id"], compareTo=first["id"])["scores"][0]["pairs"] == 40


def test_starting_twice_with_one_key_makes_one_run(api, model):
    body = api.run_request(api.dataset(numbered_items(1)), model)
    first, again = (
        ok(api.http.post("runs", json=body, headers={"idempotency-key": "k"})) for _ in "12"
    )
    assert first == again
    assert [run["id"] for run in api.get("runs")["runs"]] == [api.ended(first["id"])["id"]]


@pytest.mark.parametrize(
    ("items", "fields", "message"),
    [
        (
            [{"input": {"query": 1}}] * 3,
            {"prompt": {"template": "{{question}}"}},
            "none of the 3 items fills {{question}}",
        ),
        (numbered_items(1), {"prompt": {"template": "Hello"}}, "same text"),
        ([{"input": "x"}], {}, "expected output"),
        ([], {}, "no active items"),
        (
            numbered_items(2),
            {"prompt": {"messages": [{"role": "system", "content": "Hi"}]}},
            "same text",
        ),
        (
            [{"input": {"q": n, "tone": "brief"}, "expectedOutput": 1} for n in range(30)],
            {"prompt": {"template": "Be {{tone}}"}},
            "all 30 items would send the same text",
        ),
        (numbered_items(1), {"tag": ["none"]}, "with the tags none"),
        (numbered_items(1), {"repetitions": 101}, '"repetitions"'),
        (numbered_items(1), {"maxCost": 0}, '"maxCost"'),
        (numbered_items(1), {"maxCost": 1}, "no known price"),
        (numbered_items(1), {"sendMetadata": ["k"]}, "for agents"),
        (numbered_items(1), {"stopEarly": {"score": "other"}}, "must name an evaluator"),
        (numbered_items(1), {"stopEarly": {"score": "exact_match"}}, "needs a base"),
        (numbered_items(1), {"parameters": {"stream": True}}, '"stream"'),
        (numbered_items(1), {"evaluators": [{"type": "exact_match"}] * 2}, "clash"),
    ],
)
def test_a_run_that_could_only_waste_calls_is_refused(api, model, items, fields, message):
    body = api.run_request(api.dataset(items), model, **fields)
    assert message in refused(api.http.post("runs", json=body), 400)
    assert model.requests == []


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda: failure(400, "bad model"), "400: bad model"),
        (lambda: failure(200, "<html>"), "not a chat completion: <html>"),
        (lambda: web.json_response({"choices": []}), "not a chat completion"),
        (lambda: {"choices": [{"message": {}, "finish_reason": "error"}]}, 'stopped for "error"'),
        (lambda: failure(307, location="/v1/chat/completions"), "307"),
    ],
)
def test_a_lasting_failure_costs_one_call_and_makes_an_error_row(api, model, reply, message):
    model.answer = lambda _text: reply()
    run = api.ended(api.start(api.dataset(numbered_items(1)), model))
    (row,) = api.rows(run["id"])
    assert (run["status"], len(model.requests), row["scores"]) == ("failed", 1, {})
    assert message in row["error"]
    assert message in run["error"]


def test_a_rate_limit_is_waited_out_and_is_no_part_of_the_latency(api, model):
    times = []

    def once_limited(text):
        times.append(time.time())
        return failure(429, **{"retry-after": "1"}) if len(times) == 1 else text.upper()

    model.answer = once_limited
    (row,) = api.rows(api.ended(api.start(api.dataset(numbered_items(1)), model))["id"])
    assert row["scores"] == {"exact_match": 1}
    assert row["metrics"]["start"] >= times[0] + 0.99


def test_items_whose_retries_run_out_are_errors_beside_the_average(api, model):
    limited = {"q0", "q1"}
    model.answer = lambda text: (
        failure(503, **{"retry-after-ms": "1"}) if text in limited else text.upper()
    )
    run = api.ended(api.start(api.dataset(numbered_items(10)), model))
    (score,) = api.summary(run["id"])["scores"]
    assert (run["status"], score["average"], score["count"], score["errors"]) == (
        "completed",
        1,
        8,
        2,
    )


def test_tool_calls_are_kept_as_the_output(api, model):
    calls = [{"id": "1", "function": {"name": "f"}}]
    model.answer = lambda _text: completion(None, tool_calls=calls)
    (row,) = api.rows(api.ended(api.start(api.dataset(numbered_items(1)), model))["id"])
    assert row["output"] == {"content": None, "tool_calls": calls}


def test_a_refused_key_fails_the_run_at_once_and_shows_nowhere(api, model, stack):
    model.answer = lambda _text: failure(401, f"Incorrect key {SECRET}")
    secrets = {"apiKey": SECRET, "headers": {"X-Team": f"{SECRET}-team"}}
    run = api.ended(
        api.start(api.dataset(numbered_items(200)), model, connection=secrets, concurrency=2)
    )

    assert (run["status"], len(model.requests) <= 2) == ("failed", True)
    assert "401: Incorrect key [secret]" in run["error"]
    sent = model.headers[0]
    assert (sent["authorization"], sent["x-team"]) == (f"Bearer {SECRET}", f"{SECRET}-team")
    assert not any(SECRET in api.http.get(path).text for path in ("connections", "runs", "audit"))
    kept = [path for name in ("nats", "logs") for path in (stack.directory.path / name).rglob("*")]
    assert not any(SECRET.encode() in path.read_bytes() for path in kept if path.is_file())


@pytest.fixture
def stalled_run(api, model):
    """Three items are done, and the rest will never be."""

    async def three_only(text):
        await asyncio.sleep(0 if text in ("q0", "q1", "q2") else 3600)
        return text.upper()

    model.answer = three_only
    run = api.start(api.dataset(numbered_items(10)), model, concurrency=1)
    eventually(lambda: len(api.rows(run)) == 3)
    return api.get(f"runs/{run}")


def test_cancelling_keeps_the_rows_and_can_be_repeated(api, stalled_run):
    assert stalled_run["status"] == "running"
    first, again = (api.post(f"runs/{stalled_run['id']}:cancel") for _ in "12")
    assert first == again
    assert (first["status"], first["progress"]["generated"]) == ("cancelled", 3)


def test_deleting_its_connection_fails_a_run(api, stalled_run):
    route, key = f"connections/{stalled_run['connectionId']}", {"idempotency-key": "k"}
    assert [ok(api.http.delete(route, headers=key)) for _ in "12"] == [{}, {}]
    assert "connection has been deleted" in api.ended(stalled_run["id"])["error"]


@pytest.mark.parametrize(
    ("status", "headers", "calls_max"),
    [(403, {}, 21), (503, {"retry-after-ms": "1"}, 101), (429, {"retry-after": "3600"}, 2)],
)
def test_a_provider_that_stops_serving_fails_the_run_and_is_left_alone(
    api, model, status, headers, calls_max
):
    model.answer = lambda text: text.upper() if text == "q0" else failure(status, **headers)
    run = api.ended(api.start(api.dataset(numbered_items(200)), model, concurrency=1))
    assert (run["status"], run["progress"]["generated"], len(model.requests)) == (
        "failed",
        1,
        calls_max,
    )


def test_a_key_that_is_echoed_with_escapes_is_hidden_too(api, model):
    model.answer = lambda _text: failure(401, r'{"error":"dummy\/key\u002B1"}')
    run = api.start(api.dataset(numbered_items(1)), model, connection={"apiKey": "dummy/key+1"})
    assert '{"error":"[secret]"}' in api.ended(run)["error"]


def test_a_slice_that_is_begun_again_and_again_fails_its_run(api, stack, stalled_run):
    request = ClaimSliceRequest(slice={"run_id": stalled_run["id"]})
    metadata = [("x-api-key", stack.state.service_key)]
    with (
        grpc.insecure_channel(stack.state.grpc["experiment"]) as channel,
        contextlib.suppress(grpc.RpcError),
    ):
        for _ in range(100):
            WorkServiceStub(channel).ClaimSlice(request, metadata=metadata)
    assert "100 times" in api.get(f"runs/{stalled_run['id']}")["error"]


def test_a_run_takes_a_tag_and_repeats_each_item(api, model):
    items = [
        {**item, "tags": ["hard"] * (item["id"] in ("i1", "i4"))} for item in numbered_items(6)
    ]
    run = api.run(api.dataset(items), model, tag=["hard"], repetitions=3)
    assert sorted(row["id"] for row in api.rows(run["id"])) == [
        f"{item}#{n}" for item in ("i1", "i4") for n in (1, 2, 3)
    ]
    score = api.score(run["id"], "exact_match")
    assert (run["progress"]["total"], score["count"], score["cases"]) == (6, 6, 2)


def test_large_items_with_many_repetitions_make_every_row_once(api, model):
    items = [{"id": f"i{n}", "input": "q", "metadata": {"pad": "x" * 3_000_000}} for n in range(3)]
    run = api.run(api.dataset(items), model, repetitions=5, evaluators=[])
    assert (run["status"], run["progress"]["generated"], len(model.requests)) == (
        "completed",
        15,
        15,
    )


def test_a_run_keeps_to_the_versions_that_it_began_with(api, model):
    async def after_the_changes(text):
        while not has_changed:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return text.removeprefix("old ").upper()

    has_changed, model.answer = False, after_the_changes
    dataset = api.dataset(numbered_items(1200))
    ok(api.http.put(f"datasets/{dataset}/labels/prod"))
    api.post("prompts", name="p", template="old {{input}}", labels=["prod"])
    evaluator = api.post("evaluators", name="e", type="regex", pattern="^Q")["id"]
    started = api.start(
        dataset,
        model,
        datasetVersion="prod",
        prompt={"name": "p", "label": "prod"},
        evaluatorIds=[evaluator],
        evaluators=[],
    )
    api.post(f"datasets/{dataset}/items", items=[{"id": "i1199", "input": "edited"}])
    ok(api.http.put(f"datasets/{dataset}/labels/prod"))
    api.post("prompts", name="p", template="new {{input}}", labels=["prod"])
    api.patch(f"evaluators/{evaluator}", pattern="never")
    has_changed = True

    run = api.ended(started)
    assert (run["datasetVersion"], run["prompt"]["version"], run["evaluators"][0]["version"]) == (
        1,
        1,
        1,
    )
    assert sorted(model.prompts) == sorted(f"old q{n}" for n in range(1200))
    assert api.score(started, "e")["average"] == 1


def test_preflight_counts_calls_and_estimates_their_cost_without_making_any(api, model):
    body = api.run_request(
        api.dataset(numbered_items(100)),
        model,
        connection={"prices": {"fake": {"input": 0, "output": 1e6}}},
        repetitions=3,
        evaluators=[api.judge(model) | {"model": "gpt-4.1-mini"}],
    )
    plan = api.post("./runs:preflight", **body)
    assert (plan["plannedCalls"], plan["problems"], plan["warnings"]) == (600, [], [])
    assert 300 < plan["estimatedCost"] < 601  # A dollar for each token of 300 short answers.
    assert (model.requests, api.get("runs")["runs"]) == ([], [])


def test_preflight_names_what_is_unfilled_skipped_or_unpriced(api, model):
    items = [{"input": {"query": 1, "tone": 2}, "expectedOutput": 1}, {"input": {"query": 2}}]
    judge = api.judge(model, prompt="{{output}} {{expected_output}} {{metadata.k}}")
    body = api.run_request(
        api.dataset(items), model, prompt={"template": "{{question}} {{tone}}"}, evaluators=[judge]
    )
    plan = api.post("./runs:preflight", **body)
    assert plan["variables"] == [
        {"name": "question", "filledBy": 0},
        {"name": "tone", "filledBy": 1},
    ]
    assert (plan["unfilledVariables"], plan["estimatedCost"]) == (["question"], None)
    assert (plan["plannedCalls"], plan["skippedComparisons"]) == (3, 1)
    assert "none of the 2 items fills {{question}}" in plan["problems"][0]
    for warning in (
        "{{tone}} has no value in 1 item",
        "skipped for 1 item",
        "{{metadata.k}}",
        "price",
    ):
        assert warning in " ".join(plan["warnings"])


def test_progress_streams_through_both_phases_until_the_end(api, model, judge):
    async def when_seen(phase, answer):
        while phase not in phases:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return answer

    phases = []
    model.answer = lambda _text: when_seen("generating", "out")
    judge.answer = lambda _text: when_seen("evaluating", '{"score": 1}')
    run = api.start(api.dataset(numbered_items(7)), model, evaluators=[api.judge(judge)])
    with api.http.stream("GET", f"runs/{run}/progress") as stream:
        for line in filter(None, stream.iter_lines()):
            last = json.loads(line.removeprefix("data: "))
            phases.append(last["phase"])
    assert stream.headers["content-type"].startswith("text/event-stream")
    assert (last["status"], last["phase"], last["progress"]["evaluated"]) == ("completed", None, 7)
    assert api.score(run, "judge")["count"] == 7
