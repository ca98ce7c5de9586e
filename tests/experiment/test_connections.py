import asyncio
import json
from urllib.parse import quote

import pytest
from aiohttp import web

from evaltrail.core.outbound import check_address
from tests.support import failure, numbered_items, refused

SECRET = "dummy/secret-0123"
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc",
        "localhost:1",
        "http://u:p@127.0.0.1",
        "http://127.0.0.1?key=1",
        "http://[",
        "",
    ],
)
def test_a_connection_needs_a_plain_http_address(api, url):
    body = {"name": "c", "baseUrl": url}
    assert "baseUrl" in refused(api.http.post("connections", json=body), 400)


@pytest.mark.parametrize("address", ["169.254.0.1", "fe80::1", "::ffff:169.254.0.1"])
def test_link_local_addresses_are_refused_before_any_socket_is_made(address):
    with pytest.raises(PermissionError, match="link-local"):
        check_address(address)


def test_a_test_call_is_made_once_and_tells_how_it_went(api, model):
    route = f"connections/{api.connection(model, apiKey=SECRET)}:test"
    good = api.post(route, model="gpt-4.1-mini", input="hi")
    assert (good["ok"], good["output"], good["error"]) == (True, "HI", None)
    assert good["metrics"]["cost"] == pytest.approx((100 * 0.4 + 75 * 1.6) / 1e6)
    model.answer = lambda _text: failure(503, f"not for {quote(SECRET, safe='')}")
    bad = api.post(route, model="m")
    assert (bad["ok"], bad["error"]) == (False, "the provider answered 503: not for [secret]")
    assert len(model.requests) == 2
    assert '"model"' in refused(api.http.post(route), 400)


def test_stored_secrets_stay_through_an_edit_but_never_follow_a_new_address(api, model, judge):
    route = f"connections/{api.connection(model, apiKey=SECRET, headers={'X-Team': 'blue'})}"
    assert api.patch(route, maxConcurrency=3, name="new") == api.get(route)
    api.post(f"{route}:test", model="m")
    assert (model.headers[0]["authorization"], model.headers[0]["x-team"]) == (
        f"Bearer {SECRET}",
        "blue",
    )

    assert '"apiKey" again' in refused(api.http.patch(route, json={"baseUrl": judge.url}), 400)
    moved = api.patch(route, baseUrl=judge.url, apiKey="", headers={"a": "b"}, maxConcurrency=0)
    api.post(f"{route}:test", model="m")
    assert (
        moved["maxConcurrency"],
        {"authorization", "x-team"} & set(map(str.lower, judge.headers[0])),
    ) == (None, set())
    assert api.get("audit", type="ConnectionUpdated")["events"][0]["summary"] == (
        'Changed baseUrl, maxConcurrency, apiKey, headers of connection "new"'
    )


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("/", "/openai/deployments/my%2Fone/chat/completions?api-version=2024-10-21"),
        ("/openai/v1/", "/openai/v1/chat/completions"),
    ],
)
def test_azure_gets_the_deployment_and_its_own_header(api, model, suffix, path):
    url = model.url.removesuffix("/v1") + suffix
    connection = {"provider": "azure", "baseUrl": url, "apiKey": SECRET}
    run = api.ended(
        api.post(
            "runs",
            **api.run_request(api.dataset(numbered_items(1)), model, connection)
            | {"model": "my/one"},
        )["id"]
    )
    assert (run["status"], model.paths) == ("completed", [path])
    assert (model.headers[0]["api-key"], "authorization" in model.headers[0]) == (SECRET, False)


def test_a_chat_with_tools_is_translated_for_anthropic_and_back(api, model):
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
    chat = [
        {"role": "system", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}],
        },
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "1"},
    ]
    model.answer = lambda _content: {
        "content": [
            {"type": "thinking", "thinking": "hm"},
            {"type": "tool_use", "id": "c2", "name": "add", "input": {"a": 2}},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 90},
    }
    item = {"input": {"messages": chat, "tools": [TOOL]}, "expectedOutput": [{"add": {"a": 2}}]}
    run = api.run(
        api.dataset([item]),
        model,
        connection={"provider": "anthropic", "apiKey": SECRET},
        evaluators=[{"type": "tool_call_match"}],
    )

    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AA=="},
    }
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "1"}],
    }
    assert model.requests == [
        {
            "model": "fake",
            "max_tokens": 4096,
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [
                {"role": "user", "content": [image]},
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}}],
                },
                {"role": "user", "content": [result]},
            ],
            "tools": [{"name": "add", "input_schema": {"type": "object"}}],
        }
    ]
    assert (model.paths, model.headers[0]["x-api-key"]) == (["/v1/messages"], SECRET)
    (row,) = api.rows(run["id"])
    assert (row["scores"], row["metrics"]["tokens"]) == ({"tool_call_match": 1}, 105)


def test_an_agent_gets_the_item_and_its_header_which_shows_nowhere(api, model, stack):
    def echo(body):
        answer = {"output": body["input"], "context": [model.headers[0]["authorization"]]}
        answer |= {"toolCalls": [{"name": "f"}], "traceId": SECRET}
        answer["metrics"] = {"steps": 2, "cost": 0.5, SECRET: 1, "note": "text"}
        return web.json_response(text=json.dumps(answer).replace("/", "\\/"))

    model.answer = echo
    item = {
        "id": "a",
        "input": {"n": 2**70},
        "expectedOutput": {"n": 2**70},
        "metadata": {"lang": "de", "answer": 1},
    }
    connection = {"provider": "agent", "headers": {"Authorization": f"Bearer {SECRET}"}}
    request = api.run_request(api.dataset([item]), model, connection, sendMetadata=["lang"])
    run = api.ended(api.post("runs", **request | {"model": None})["id"])

    sent = {"input": {"n": 2**70}, "metadata": {"lang": "de"}, "itemId": "a", "runId": run["id"]}
    assert (model.requests, model.headers[0]["authorization"]) == ([sent], f"Bearer {SECRET}")
    (row,) = api.rows(run["id"])
    assert (row["scores"], row["metrics"]["steps"], run["cost"]) == ({"exact_match": 1}, 2, 0.5)
    assert (row["context"], row["toolCalls"]) == (["Bearer [secret]"], [{"name": "f"}])
    assert row["traceId"] == model.headers[0]["traceparent"].split("-")[1]
    assert api.get(f"experiments/{run['id']}/export")["context"] == row["context"]
    kept = [path for name in ("nats", "logs") for path in (stack.directory.path / name).rglob("*")]
    assert not any(b"secret-0123" in path.read_bytes() for path in kept if path.is_file())


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"answer": 1}, "missing required field `output`"),
        ({"output": 1, "metrics": []}, "$.metrics"),
        ({"output": 1, "metrics": {"steps": 1e300}}, '"steps"'),
    ],
)
def test_an_agents_malformed_answer_is_an_error_that_names_the_cause(api, model, reply, message):
    model.answer = lambda _body: reply
    run = api.run(api.dataset(numbered_items(1)), model, connection={"provider": "agent"})
    assert message in api.rows(run["id"])[0]["error"]


def test_a_stalled_call_is_given_up_and_made_again(api, model):
    async def stalling_once(text):
        await asyncio.sleep(3600 if len(model.requests) == 1 else 0)
        return text.upper()

    model.answer = stalling_once
    run = api.run(api.dataset(numbered_items(1)), model, connection={"timeoutSeconds": 1})
    assert (run["progress"]["generated"], len(model.requests)) == (1, 2)
