import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.connection_pb2 import PROVIDER_OPENAI
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.experiment.prompts.questions import Questions
from tests.support import numbered_items, ok, refused


def asked(input_, **prompt):
    row = Row(input=input_, metadata='{"lang":"de"}', expected='"secret"')
    return json.loads(
        msgspec.json.encode(Questions(Run(prompt=prompt), PROVIDER_OPENAI).about(row))
    )


SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [{"role": "user", "content": "hi"}, {"role": "assistant", "tool_calls": [{"id": "1"}]}]


@pytest.mark.parametrize(
    ("template", "input_", "rendered"),
    [
        ("{{input}}", r'"a < b && \"c\" \\1"', r'a < b && "c" \1'),
        ("{{input}}", '{"zebra":9007199254740993,"a":null}', '{"zebra":9007199254740993,"a":null}'),
        ("{{tone}}: {{q}}", '{"q":"why?","tone":true}', "true: why?"),
        ("{{input}}", '{"input":"inner"}', "inner"),
        ("{{a}} {{b}}", '{"a":"{{b}}","b":"x"}', "{{b}} x"),
        ("{{metadata.lang}} {{metadata.none}}", '"x"', "de {{metadata.none}}"),
        (
            "{{user.name}} {{ input }} {{expected_output}}",
            '"x"',
            "{{user.name}} {{ input }} {{expected_output}}",
        ),
        ("{{input}}", json.dumps(CHAT), "{{input}}"),
    ],
)
def test_a_template_is_filled_once_and_unescaped(template, input_, rendered):
    message = {"role": "user", "content": rendered}
    assert asked(input_, template=template) == {"messages": [message]}


@pytest.mark.parametrize(
    ("input_", "request_"),
    [
        ("plain", {"messages": [{"role": "user", "content": "plain"}]}),
        ({"a": 1}, {"messages": [{"role": "user", "content": '{"a": 1}'}]}),
        (CHAT, {"messages": CHAT}),
        ({"messages": CHAT, "tools": [{"x": 1}]}, {"messages": CHAT, "tools": [{"x": 1}]}),
    ],
)
def test_without_a_prompt_the_input_is_the_request(input_, request_):
    assert asked(json.dumps(input_)) == request_


@given(st.text())
def test_any_text_reaches_each_part_of_a_message_unchanged(text):
    def message(text):
        return {"role": "user", "content": [{"type": "text", "text": f"<{text}>"}], "n": 2**70}

    messages = json.dumps([SYSTEM, message("{{input}}")])
    assert asked(json.dumps(text), messages=messages) == {"messages": [SYSTEM, message(text)]}


@pytest.mark.parametrize(
    ("input_", "request_"),
    [
        (CHAT, {"messages": [SYSTEM, *CHAT]}),
        ({"messages": CHAT, "tools": [1]}, {"messages": [SYSTEM, *CHAT], "tools": [1]}),
        ("plain", {"messages": [SYSTEM, {"role": "user", "content": "plain"}]}),
    ],
)
def test_messages_without_variables_go_before_the_items_own(input_, request_):
    assert asked(json.dumps(input_), messages=json.dumps([SYSTEM])) == request_


def test_a_conversation_reaches_the_provider_whole_behind_a_saved_system_prompt(api, model):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    chat = [
        {"role": "user", "content": "{{input}}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "7"},
    ]
    api.post("prompts", name="system", messages=[SYSTEM])
    api.run(api.dataset([{"input": chat}]), model, prompt={"name": "system"}, evaluators=[])
    assert model.requests == [{"model": "fake", "messages": [SYSTEM, *chat]}]


def test_a_known_name_gets_its_next_version_and_labels_move(api):
    first = api.post("prompts", name="a/b", template="{{x}} {{metadata.y}}", labels=["prod", "old"])
    second = api.post("prompts", name="a/b", template="{{input}}", labels=["prod"])
    api.post("prompts", name="other", template="{{input}}")

    def listed(**query):
        found = api.all("prompts", "prompts", limit=1, **query)
        return [(each["name"], each["version"], each["labels"]) for each in found]

    assert first["variables"] == ["x", "metadata.y"]
    assert listed() == [("a/b", 2, ["prod"]), ("other", 1, [])]
    assert listed(name="a/b") == [("a/b", 2, ["prod"]), ("a/b", 1, ["old"])]
    api.patch(f"prompts/{first['id']}", labels=["prod"])
    assert listed(label="prod") == [("a/b", 1, ["prod"])]
    ok(api.http.delete(f"prompts/{second['id']}"))
    assert listed(name="a/b", label="latest") == [("a/b", 1, ["prod"])]
    assert api.post("prompts", name="a/b", template="{{input}}")["version"] == 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "either"),
        ({"template": "t", "messages": [SYSTEM]}, "either"),
        ({"messages": ["hello"]}, "must be an array like"),
        ({"template": "t", "labels": ["latest"]}, "always means the newest"),
    ],
)
def test_a_bad_prompt_is_refused(api, fields, message):
    assert message in refused(api.http.post("prompts", json={"name": "p", **fields}), 400)


def test_a_run_names_the_prompt_version_that_it_cannot_find(api, model):
    api.post("prompts", name="p", template="{{input}}")
    body = api.run_request(
        api.dataset(numbered_items(1)), model, prompt={"name": "p", "label": "x"}
    )
    assert 'no prompt "p@x"' in refused(api.http.post("runs", json=body), 404)


def test_a_system_prompt_with_only_metadata_still_gets_the_input():
    messages = json.dumps([{"role": "system", "content": "{{metadata.lang}}"}])
    assert [each["content"] for each in asked('"hi"', messages=messages)["messages"]] == [
        "de",
        "hi",
    ]


def test_a_prompt_that_multiplies_its_item_is_refused(api, model):
    dataset, prompt = api.dataset([{"input": "x" * 100_000}]), {"template": "{{input}}" * 1000}
    assert "32 MB" in refused(
        api.http.post("runs", json=api.run_request(dataset, model, prompt=prompt)), 413
    )
