"""Chats in each convention's form, turned into OpenAI's, which runs can send. No I/O."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from evaltrail.core import jsontext

_NUMBERED = re.compile(r"(\d{1,9})\.(.+)", re.DOTALL)
# The names that the conventions wrap around a field's own.
_WRAPPERS = re.compile(r"\A(?:(?:message|tool_call|message_content|function)\.)+")


def parsed(value: Any) -> Any:
    """A structured value may come as it is, or as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return jsontext.parse(jsontext.from_text(value))
    except msgspec.DecodeError:  # An integer of thousands of digits.
        return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.encode(value)


def _tool_call(fields: Mapping[str, Any]) -> dict[str, Any]:
    function = {"name": fields.get("name"), "arguments": _text(fields.get("arguments", {}))}
    return {"id": fields.get("id"), "type": "function", "function": function}


def _message(role: Any, content: Any, tool_calls: list[Any]) -> dict[str, Any]:
    return {"role": role, "content": content, **({"tool_calls": tool_calls} if tool_calls else {})}


def from_parts(messages: Any, reasoning: list[Any]) -> Any:
    """OpenTelemetry's [{role, parts}]. Anything else stays as it is."""
    if not isinstance(messages, list):
        return messages
    result = []
    for message in messages:
        if not (isinstance(message, dict) and isinstance(message.get("parts"), list)):
            result.append(message)
            continue
        content, calls = [], []
        for part in message["parts"]:
            match part:
                case {"type": "tool_call"}:
                    calls.append(_tool_call(part))
                case {"type": "tool_call_response"}:
                    answer = _text(part.get("response", part.get("result")))
                    result.append(
                        {"role": "tool", "tool_call_id": part.get("id"), "content": answer}
                    )
                case _:
                    content.append(part)
        if content or calls:
            result.append(_message(message.get("role"), _content(content, reasoning), calls))
    return result


def _image(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def _content(given: list[Any], reasoning: list[Any]) -> Any:
    """OpenAI's shape has no place for a model's reasoning, so that is added to `reasoning`."""
    parts = []
    for part in given:
        match part:
            case {"type": "reasoning"}:
                reasoning.append(part)
            case {"type": "text", "content": text}:
                parts.append({"type": "text", "text": _text(text)})
            case (
                {"image.image.url": str(url)}
                | {"image.url": str(url)}
                | {"type": "uri", "modality": "image", "uri": str(url)}
            ):
                parts.append(_image(url))
            case {
                "type": "blob",
                "modality": "image",
                "mime_type": str(kind),
                "content": str(data),
            }:
                parts.append(_image(f"data:{kind};base64,{data}"))
            case _:
                parts.append(part)
    if all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        return "".join(part["text"] for part in parts) or None
    return parts


def take_numbered(fields: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Remove the fields named like PREFIX0.name, and return them grouped in the numbers' order."""
    groups = defaultdict[int, dict[str, Any]](dict)
    for key in [key for key in fields if key.startswith(prefix)]:
        if found := _NUMBERED.fullmatch(key, len(prefix)):
            groups[int(found[1])][_WRAPPERS.sub("", found[2])] = fields.pop(key)
    return [groups[number] for number in sorted(groups)]


def from_flattened(
    attributes: dict[str, Any], prefix: str, role: str, reasoning: list[Any]
) -> list[dict[str, Any]]:
    """OpenInference's and OpenLLMetry's attribute for each field. It removes them."""
    messages = []
    for fields in take_numbered(attributes, prefix):
        calls = list(map(_tool_call, take_numbered(fields, "tool_calls.")))
        content = fields.get("content") or _content(take_numbered(fields, "contents."), reasoning)
        messages.append(_message(fields.get("role", role), content, calls))
        if "tool_call_id" in fields:
            messages[-1]["tool_call_id"] = fields["tool_call_id"]
    return messages


def from_event(role: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """One of the older events, such as gen_ai.user.message or gen_ai.choice."""
    inner = parsed(fields.get("message"))
    fields = inner if isinstance(inner, dict) else fields
    calls = parsed(fields.get("tool_calls"))
    message = _message(role, fields.get("content", inner), calls if isinstance(calls, list) else [])
    return {**message, "tool_call_id": fields.get("id")} if role == "tool" else message


def as_reply(messages: Any) -> Any:
    """One message is given as a run's output would be: its text, or its text and tool calls."""
    match messages:
        case [{"role": _, "content": content, "tool_calls": [_, *_] as calls}]:
            return {"content": content, "tool_calls": calls}
        case [{"role": _, "content": str(text)}]:
            return text
    return messages
