"""Where each convention keeps a span's input, output, model and tokens. No I/O."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.core import jsontext
from evaltrail.trace import messages

Attributes = dict[str, Any]
# Each has a `name` and `attributes`.
Events = Sequence[dict[str, Any]]

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_PLAIN = {
    side: (f"langfuse.observation.{side}", f"{side}.value", f"traceloop.entity.{side}", tool)
    for side, tool in (
        ("input", "gen_ai.tool.call.arguments"),
        ("output", "gen_ai.tool.call.result"),
    )
}
_MODEL = (
    "gen_ai.response.model",
    "gen_ai.request.model",
    "llm.model_name",
    "langfuse.observation.model.name",
)
_KIND = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "langfuse.observation.type",
    "braintrust.type",
)
_KINDS = {
    word: kind
    for kind, words in (
        (
            api.SPAN_KIND_MODEL,
            "chat text_completion generate_content embeddings embedding llm generation",
        ),
        (api.SPAN_KIND_TOOL, "execute_tool tool function"),
        (api.SPAN_KIND_AGENT, "invoke_agent invoke_workflow agent"),
        (api.SPAN_KIND_RETRIEVER, "retrieval retriever reranker"),
        (api.SPAN_KIND_EVALUATOR, "evaluator guardrail score"),
    )
    for word in words.split()
}
_TOKENS_MAX = 10**12


def first_text(attributes: Attributes, names: Sequence[str]) -> str | None:
    for name in names:
        if isinstance(value := attributes.get(name), str | int) and value != "":
            return str(value).replace("\0", "")[:256]
    return None


def _take_plain(attributes: Attributes, side: str) -> str:
    if isinstance(exact := attributes.pop(f"braintrust.{side}_json", None), str):
        return exact if jsontext.is_valid(exact) else jsontext.encode(exact)
    return _take_first(attributes, _PLAIN[side])


def take_of_trace(attributes: Attributes, side: str) -> str:
    """The input or output that a span gives its whole trace."""
    return _take_first(attributes, (f"langfuse.trace.{side}",))


def _take_first(attributes: Attributes, names: Sequence[str]) -> str:
    for name in names:
        if (value := attributes.pop(name, None)) is not None:
            return jsontext.from_text(value) if isinstance(value, str) else jsontext.encode(value)
    return ""


def _take_chat(attributes: Attributes, events: Events, name: str) -> Any:
    for fields in (attributes, *(event["attributes"] for event in events)):
        if name in fields:
            return messages.parsed(fields.pop(name))
    return None


def take_input(
    attributes: Attributes, events: Events, reasoning: list[Any], *, has_flattened: bool
) -> str:
    """As JSON text. What it is made of is removed, so that it is stored once."""
    chat = messages.from_parts(_take_chat(attributes, events, "gen_ai.input.messages"), reasoning)
    if isinstance(chat, list) and (
        system := _take_chat(attributes, events, "gen_ai.system_instructions")
    ):
        parts = system if isinstance(system, list) else [{"type": "text", "content": system}]
        chat[:0] = messages.from_parts([{"role": "system", "parts": parts}], reasoning)
    for prefix in ("llm.input_messages.", "gen_ai.prompt.") if has_flattened else ():
        chat = chat or messages.from_flattened(attributes, prefix, "user", reasoning)
    chat = chat or _take_chat(attributes, events, "gen_ai.prompt")
    chat = chat or [
        messages.from_event(found[1], event["attributes"])
        for event in events
        if (found := _MESSAGE_EVENT.fullmatch(event["name"]))
    ]
    return jsontext.encode(chat) if chat else _take_plain(attributes, "input")


def take_output(
    attributes: Attributes, events: Events, reasoning: list[Any], *, has_flattened: bool
) -> str:
    chat = messages.from_parts(_take_chat(attributes, events, "gen_ai.output.messages"), reasoning)
    for prefix in ("llm.output_messages.", "gen_ai.completion.") if has_flattened else ():
        chat = chat or messages.from_flattened(attributes, prefix, "assistant", reasoning)
    chat = chat or _take_chat(attributes, events, "gen_ai.completion")
    chat = chat or [
        messages.from_event("assistant", event["attributes"])
        for event in events
        if event["name"] == "gen_ai.choice"
    ]
    return jsontext.encode(messages.as_reply(chat)) if chat else _take_plain(attributes, "output")


def model_of(attributes: Attributes) -> str | None:
    return first_text(attributes, _MODEL)


def kind_of(attributes: Attributes, model: str | None) -> api.SpanKind.ValueType:
    named = _KINDS.get((first_text(attributes, _KIND) or "").lower())
    return named or (api.SPAN_KIND_MODEL if model else api.SPAN_KIND_STEP)


def _first_count(fields: Attributes, names: Sequence[str]) -> int | None:
    for value in map(fields.get, names):
        if value is not None:
            with contextlib.suppress(ValueError):
                count = float(bytes(value) if isinstance(value, msgspec.Raw) else str(value))
                if count >= 0 and count.is_integer():
                    return min(int(count), _TOKENS_MAX)
    return None


def tokens_of(attributes: Attributes, side: str, older: str) -> int | None:
    """`side` is input or output, and `older` is prompt or completion."""
    names = (
        f"gen_ai.usage.{side}_tokens",
        f"gen_ai.usage.{older}_tokens",
        f"llm.token_count.{older}",
    )
    count = _first_count(attributes, names)
    if count is None and isinstance(
        usage := messages.parsed(attributes.get("langfuse.observation.usage_details")), dict
    ):
        count = _first_count(usage, (side, f"{side}_tokens", f"{older}_tokens"))
    return count


def tags_of(attributes: Attributes) -> list[str]:
    for name in ("langfuse.trace.tags", "tag.tags", "braintrust.tags_json"):
        if name in attributes and isinstance(tags := messages.parsed(attributes[name]), list):
            return [tag.replace("\0", "")[:256] for tag in tags if isinstance(tag, str)]
    return []
