"""Anthropic's messages. Chats are kept in OpenAI's shape, so they are translated both ways."""

import re
from typing import Any

import msgspec

from evaltrail.core import jsontext
from evaltrail.experiment.models.wire import Count, Dialect, Members, Reply, Tokens, chat_row

API_VERSION = "2026-10-21"
# Anthropic requires a limit.
MAX_TOKENS_DEFAULT = 4096

_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: msgspec.Raw = msgspec.Raw(b"{}")


class _Usage(msgspec.Struct):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None


class _Answer(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None
    model: str | None = None


def _block(part: Any) -> Any:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            if data := _DATA_URL.fullmatch(url):
                source = {"type": "base64", "media_type": data[1], "data": data[2]}
                return {"type": "image", "source": source}
            return {"type": "image", "source": {"type": "url", "url": url}}
        case {"id": id_, "function": {"name": name} as function}:
            arguments = function.get("arguments") or {}
            given = jsontext.parse(arguments) if isinstance(arguments, str) else arguments
            return {"type": "tool_use", "id": id_, "name": name, "input": given}
    return part


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return list(map(_block, content))
    return [{"type": "text", "text": content}] if content else []


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """Anthropic itself joins messages of one role that follow each other."""
    content = message.get("content")
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id")}
        return {"role": "user", "content": [{**result, "content": _blocks(content)}]}
    if message.get("tool_calls") or not isinstance(content, str):
        content = [*_blocks(content), *_blocks(message.get("tool_calls"))]
    return {"role": message["role"], "content": content}


def _tool(tool: Any) -> Any:
    match tool:
        case {"function": {"name": name} as function}:
            described = {k: function[k] for k in ("description", "strict") if function.get(k)}
            schema = function.get("parameters") or {"type": "object"}
            return {"name": name, **described, "input_schema": schema}
    return tool


def _tool_choice(choice: Any) -> Any:
    match choice:
        case str():
            return {"type": "any" if choice == "required" else choice}
        case {"function": {"name": name}}:
            return {"type": "tool", "name": name}
    return choice


def _write(model: str, parameters: Members, chat: Members) -> Members:
    request = jsontext.parse(
        msgspec.json.encode(
            {"max_tokens": MAX_TOKENS_DEFAULT, **parameters, "model": model, **chat}
        )
    )
    system, messages = _blocks(request.get("system")), list[dict[str, Any]]()
    for message in request["messages"]:
        if message["role"] == "developer":
            message["role"] = "system"
        if message["role"] == "system" and not messages:
            system += _blocks(message.get("content"))
        else:
            messages.append(_message(message))
    request["messages"] = messages
    if system:
        request["system"] = system
    if isinstance(request.get("tools"), list):
        request["tools"] = list(map(_tool, request["tools"]))
    if "tool_choice" in request:
        request["tool_choice"] = _tool_choice(request["tool_choice"])
    if stop := request.pop("stop", None):
        request["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    request["max_tokens"] = request.pop("max_completion_tokens", request["max_tokens"])
    return dict(request)


def _read(reply: bytes) -> Reply:
    answer = msgspec.json.decode(reply, type=_Answer)
    tool_calls = [
        {
            "id": block.id,
            "type": "function",
            "function": {"name": block.name, "arguments": jsontext.written(block.input)},
        }
        for block in answer.content
        if block.type == "tool_use"
    ]
    text = "".join(block.text for block in answer.content if block.type == "text")
    has_finished = answer.stop_reason in ("end_turn", "stop_sequence")
    row, tokens = chat_row(text, tool_calls, None if has_finished else answer.stop_reason), None
    if usage := answer.usage:
        cached = (usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0)
        tokens = Tokens(*map(int, (usage.input_tokens + sum(cached), usage.output_tokens, *cached)))
    return Reply(row, tokens, answer.model)


def anthropic(base_url: str, api_key: str, api_version: str) -> Dialect:
    headers = {"anthropic-version": api_version or API_VERSION}
    if api_key:
        headers["x-api-key"] = api_key
    url = f"{base_url.rstrip('/').removesuffix('/v1')}/v1/messages"
    return Dialect(url, headers, _write, _read, "a message")
