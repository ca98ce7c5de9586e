"""OpenAI's chat completions, which Azure OpenAI and most other servers speak too."""

from typing import Annotated
from urllib.parse import quote

import msgspec

from evaltrail.experiment.models.wire import (
    Count,
    Dialect,
    Members,
    Reply,
    Tokens,
    bearer,
    chat_row,
)

AZURE_API_VERSION = "2024-10-21"


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[msgspec.Raw] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None
    model: str | None = None


_decode = msgspec.json.Decoder(_Completion, strict=False).decode


def _write(model: str, parameters: Members, chat: Members) -> Members:
    return {**parameters, "model": model, **chat}


def _tokens(usage: _Usage | None) -> Tokens | None:
    if usage is None or usage.prompt_tokens is None:
        return None
    prompt = int(usage.prompt_tokens)
    # Some servers count reasoning only in the total, and bill it as output.
    output = int(max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt))
    details = usage.prompt_tokens_details or _PromptDetails()
    read = min(prompt, int(details.cached_tokens or 0))
    return Tokens(prompt, output, read, min(prompt - read, int(details.cache_write_tokens or 0)))


def _read(reply: bytes) -> Reply:
    completion = _decode(reply)
    message, reason = completion.choices[0].message, completion.choices[0].finish_reason
    cut_off_by = reason if reason in ("length", "content_filter", "error") else None
    content = message.content
    text = "".join(part.text for part in content) if isinstance(content, list) else content
    row = chat_row(text or message.refusal, message.tool_calls, cut_off_by)
    return Reply(row, _tokens(completion.usage), completion.model)


def openai(base_url: str, api_key: str) -> Dialect:
    url = f"{base_url.rstrip('/')}/chat/completions"
    return Dialect(url, bearer(api_key), _write, _read, "a chat completion")


def azure(base_url: str, api_key: str, api_version: str, deployment: str) -> Dialect:
    base_url = base_url.rstrip("/")
    # The v1 API names the deployment in the body, and needs no version.
    if not base_url.endswith("/openai/v1"):
        resource = base_url.removesuffix("/openai")
        base_url = f"{resource}/openai/deployments/{quote(deployment, safe='')}"
        api_version = api_version or AZURE_API_VERSION
    dialect = openai(base_url, "")
    return dialect._replace(
        url=f"{dialect.url}?api-version={api_version}" if api_version else dialect.url,
        headers={"api-key": api_key} if api_key else {},
    )
