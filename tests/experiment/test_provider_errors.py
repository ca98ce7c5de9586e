"""Failures in the shapes that providers document."""

import json

import pytest

from tests.support import failure, numbered_items


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (200, {"error": {"code": 502, "message": "upstream"}}, {}),
        (200, {"type": "error", "error": {"type": "overloaded_error"}}, {}),
        (200, {"choices": [{"message": {"content": "half"}, "error": {"code": 429}}]}, {}),
        (402, {"error": {"code": 402}}, {}),
        (400, {}, {"x-should-retry": "true"}),
    ],
)
def test_a_passing_failure_is_tried_again(api, model, status, body, headers):
    first = [failure(status, json.dumps(body), **headers, **{"retry-after": "0"})]
    model.answer = lambda text: first.pop() if first else text.upper()
    run = api.run(api.dataset(numbered_items(1)), model)
    assert ([row["output"] for row in api.rows(run["id"])], len(model.requests)) == (["Q0"], 2)


@pytest.mark.parametrize(
    ("status", "error", "headers", "calls"),
    [
        (200, {"code": 400}, {}, 3),
        (200, {"type": "invalid_request_error", "code": None}, {}, 3),
        (500, {}, {"x-should-retry": "false"}, 3),
        (200, {"code": 401}, {}, 1),
        (402, {"type": "billing_error"}, {}, 1),
        (429, {"code": "project_spend_limit_exceeded"}, {}, 1),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, {}, 1),
    ],
)
def test_a_lasting_failure_is_not_and_one_of_the_account_ends_the_run(
    api, model, status, error, headers, calls
):
    body = json.dumps({"error": error | {"message": "the cause"}})
    model.answer = lambda _text: failure(status, body, **headers)
    run = api.run(api.dataset(numbered_items(3)), model, concurrency=1)
    assert (run["status"], len(model.requests)) == ("failed", calls)
    assert "the cause" in run["error"]


def test_tokens_written_to_openais_cache_cost_what_the_table_says(api, model):
    def cost(**details):
        usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
        model.answer = lambda _text: {"choices": [{"message": {"content": "a"}}], "usage": usage}
        tested = api.post(f"connections/{api.connection(model)}:test", model="gpt-5.6-sol")
        return tested["metrics"]["cost"]

    assert cost(cache_write_tokens=1000) == pytest.approx(1.25 * cost())
