import json

import msgspec
import pytest

from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.experiment.runs.evaluators import exact_match
from evaltrail.experiment.runs.prompts import chat_for, render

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
    item = Item(input=input_, metadata='{"lang":"de"}', expected_output='"secret"')
    assert render(template, item) == rendered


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
    assert json.loads(msgspec.json.encode(chat_for("", Item(input=json.dumps(input_))))) == request_


@pytest.mark.parametrize(
    ("output", "expected", "score"),
    [
        (" yes\n", "yes", 1),
        ("Yes", "yes", 0),
        ("42", 42, 1),
        ("007", "7", 0),
        ('{"b":1,"a":2}', {"a": 2, "b": 1}, 1),
        ("", 0, 0),
        ("no", False, 0),
    ],
)
def test_exact_match(output, expected, score):
    assert exact_match(json.dumps(output), json.dumps(expected)) == score
