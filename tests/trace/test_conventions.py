import json

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evaltrail.api.v1.trace_pb2 import Span
from evaltrail.core import jsontext
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace import spans
from tests.strategies import json_values
from tests.trace.support import pairs

CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "7", "tool_call_id": "c"},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c", "name": "f", "arguments": {"a": 1}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": 7}]},
]
CURRENT = {
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": json.dumps(PARTS),
    "gen_ai.output.messages": [
        {"role": "assistant", "parts": [{"type": "text", "content": "Hello"}]}
    ],
}
USAGE = {
    "gen_ai.request.model": "m",
    "gen_ai.usage.input_tokens": 3,
    "gen_ai.usage.output_tokens": 4,
}
OLDER_USAGE = {
    "gen_ai.response.model": "m",
    "gen_ai.usage.prompt_tokens": 3,
    "gen_ai.usage.completion_tokens": 4,
}


def stored(attributes, events=()):
    request = ExportTraceServiceRequest()
    span = (
        request.resource_spans.add()
        .scope_spans.add()
        .spans.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    )
    events = [{"name": name, "attributes": pairs(fields)} for name, fields in events]
    ParseDict({"attributes": pairs(attributes), "events": events}, span)
    (row,) = spans.rows_of(SpanBatch(project_ids=["p"]), request.SerializeToString())
    return dict(zip(spans.COLUMNS, row, strict=True))


def prefixed(prefix, fields):
    return {prefix + name: value for name, value in fields.items()}


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        (CURRENT | USAGE, []),
        (USAGE, [("gen_ai.client.inference.operation.details", CURRENT)]),
        ({"gen_ai.prompt": json.dumps(CHAT), "gen_ai.completion": "Hello"} | OLDER_USAGE, []),
        (
            OLDER_USAGE,
            [
                ("gen_ai.system.message", {"content": "Be brief."}),
                ("gen_ai.user.message", {"content": "Hi"}),
                ("gen_ai.assistant.message", {"tool_calls": json.dumps([CALL])}),
                ("gen_ai.tool.message", {"content": "7", "id": "c"}),
                ("gen_ai.choice", {"message": '{"content": "Hello"}'}),
            ],
        ),
        (
            prefixed(
                "gen_ai.prompt.",
                {
                    "10.role": "tool",
                    "10.content": "7",
                    "10.tool_call_id": "c",
                    "0.role": "system",
                    "0.content": "Be brief.",
                    "1.role": "user",
                    "1.content": "Hi",
                    "2.role": "assistant",
                    **prefixed("2.tool_calls.0.", {"id": "c", "name": "f", "arguments": '{"a":1}'}),
                },
            )
            | {"gen_ai.completion.0.content": "Hello"}
            | OLDER_USAGE,
            [],
        ),
        (
            prefixed(
                "llm.input_messages.",
                {
                    **prefixed("0.message.", {"role": "system", "content": "Be brief."}),
                    **prefixed(
                        "1.message.", {"role": "user", "contents.0.message_content.text": "Hi"}
                    ),
                    "2.message.role": "assistant",
                    **prefixed(
                        "2.message.tool_calls.0.tool_call.",
                        {"id": "c", "function.name": "f", "function.arguments": '{"a":1}'},
                    ),
                    **prefixed("3.message.", {"role": "tool", "content": "7", "tool_call_id": "c"}),
                },
            )
            | {"llm.output_messages.0.message.content": "Hello", "input.value": "the raw request"}
            | {"llm.model_name": "m", "llm.token_count.prompt": 3, "llm.token_count.completion": 4},
            [],
        ),
    ],
    ids=["OTel", "OTel in an event", "older OTel", "older events", "OpenLLMetry", "OpenInference"],
)
def test_each_convention_gives_the_same_chat(attributes, events):
    row = stored(attributes, events)
    assert (json.loads(row["input"]), json.loads(row["output"])) == (CHAT, "Hello")
    assert (row["model"], row["input_tokens"], row["output_tokens"], row["is_model"]) == (
        "m",
        3,
        4,
        True,
    )
    assert b"Be brief" not in row["details"] or "gen_ai.system.message" in str(events)


@pytest.mark.parametrize(
    "name", ["input.value", "traceloop.entity.input", "langfuse.observation.input"]
)
@pytest.mark.parametrize(
    ("text", "value"),
    [('{"b":9007199254740993,"a":1.10}',) * 2, ("007", '"007"'), ("{oops\0", '"{oops\\u0000"')],
)
def test_a_steps_input_is_json_only_if_it_is_an_object_or_an_array(name, text, value):
    assert stored({name: text})["input"] == value


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.usage.input_tokens": 12.0},
        {"gen_ai.usage.input_tokens": "many", "llm.token_count.prompt": "12"},
        {"langfuse.observation.usage_details": '{"input": 12.0}'},
    ],
)
def test_a_count_of_tokens_is_any_whole_number(attributes):
    assert stored(attributes)["input_tokens"] == 12


def as_parts(side, *parts):
    return {f"gen_ai.{side}.messages": [{"role": "user", "parts": list(parts)}]}


def as_contents(side, *parts):
    return {
        f"llm.{side}_messages.0.message.contents.{n}.message_content.{name}": value
        for n, part in enumerate(parts)
        for name, value in part.items()
    }


@pytest.mark.parametrize(("form", "key"), [(as_parts, "content"), (as_contents, "text")])
def test_reasoning_is_kept_apart_from_the_reply(form, key):
    thought = {"type": "reasoning", key: "Hm"}
    row = stored(form("output", thought, {"type": "text", key: "Paris"}))
    kept = json.loads(Span.FromString(row["details"]).attributes)
    assert (row["output"], kept) == ('"Paris"', {"output.reasoning": [thought]})


IMAGE = "data:image/png;base64,AA=="


@pytest.mark.parametrize(
    ("form", "part"),
    [
        (as_contents, {"type": "image", "image.image.url": IMAGE}),
        (as_parts, {"type": "uri", "modality": "image", "uri": IMAGE}),
        (
            as_parts,
            {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AA=="},
        ),
    ],
)
def test_an_image_takes_openais_shape(form, part):
    (message,) = json.loads(stored(form("input", part))["input"])
    assert message["content"] == [{"type": "image_url", "image_url": {"url": IMAGE}}]


@given(
    st.dictionaries(
        st.sampled_from(
            [
                *CURRENT,
                *USAGE,
                "gen_ai.prompt",
                "gen_ai.prompt.0.content",
                "gen_ai.prompt.0.contents.0.x",
                "tag.tags",
                "input.value",
                "braintrust.input_json",
                "langfuse.observation.usage_details",
            ]
        ),
        st.text()
        | st.integers(-5, 5)
        | json_values.map(json.dumps)
        | st.just('["\\ud800"]')
        | json_values.map(lambda part: json.dumps([{"parts": [part]}])),
    )
)
def test_whatever_the_attributes_hold_the_span_is_kept(attributes):
    row = stored(attributes)
    assert all(jsontext.is_valid(text) for text in (row["input"], row["output"]) if text)
