"""Prompts."""

import contextlib
from typing import Any

import msgspec

from evaltrail.api.v1 import prompt_pb2 as api
from evaltrail.api.v1.common_pb2 import Strings
from evaltrail.core import jsontext
from evaltrail.core.errors import NotFound
from evaltrail.gateway.adapters.backend import NULL, Backend, raw, text_of
from evaltrail.gateway.rest.bodies import decoded

_LATEST = "latest"


class _NewPrompt(msgspec.Struct, rename="camel"):
    name: str
    prompt: msgspec.Raw
    config: msgspec.Raw = NULL
    labels: list[str] | None = None
    tags: list[str] | None = None
    commit_message: str | None = None


class _Labels(msgspec.Struct, rename="camel"):
    new_labels: list[str]


async def _find(backend: Backend, name: str, label: str = "", version: int = 0) -> api.SavedPrompt:
    query = api.ListPromptsRequest(name=name, label=label, version=min(version, 1 << 30), limit=1)
    found = (await backend(backend.to.prompts.ListPrompts, query)).prompts
    if not (name and found):
        raise NotFound.of("prompt", f"{name}@{label or version}")
    return found[0]


async def _prompt(backend: Backend, prompt: api.SavedPrompt) -> dict[str, Any]:
    is_latest = (await _find(backend, prompt.name, _LATEST)).id == prompt.id
    return {
        "name": prompt.name,
        "version": prompt.version,
        "type": "chat" if prompt.messages else "text",
        "prompt": raw(prompt.messages) if prompt.messages else prompt.template,
        "config": raw(prompt.config or "{}"),
        "labels": [*prompt.labels, *[_LATEST] * is_latest],
        "tags": list(prompt.tags),
        "commitMessage": prompt.message or None,
    }


def _messages(entries: msgspec.Raw) -> str:
    """Without the `type` that the SDK adds to a message, and that providers refuse."""
    messages = decoded(bytes(entries), list[dict[str, msgspec.Raw]])
    return jsontext.encode(
        [{k: v for k, v in each.items() if k != "type" or "role" not in each} for each in messages]
    )


async def save_prompt(backend: Backend) -> Any:
    new = await backend.body(_NewPrompt)
    if new.tags is None:  # In Langfuse, tags belong to the name and not to a version.
        with contextlib.suppress(NotFound):
            new.tags = list((await _find(backend, new.name, _LATEST)).tags)
    is_text = text_of(new.prompt).startswith('"')
    request = api.CreatePromptRequest(
        name=new.name,
        template=jsontext.plain(new.prompt) if is_text else "",
        messages="" if is_text else _messages(new.prompt),
        config=text_of(new.config),
        labels=[label for label in new.labels or () if label != _LATEST],
        tags=new.tags,
        message=new.commit_message or "",
    )
    return await _prompt(backend, (await backend(backend.to.prompts.CreatePrompt, request)).prompt)


async def get_prompt(backend: Backend, name: str) -> Any:
    version = backend.number("version", 0)
    label = backend.query("label") or ("" if version else "production")
    return await _prompt(backend, await _find(backend, name, label, version))


async def label_prompt(backend: Backend, name: str, version: int) -> Any:
    added, found = (
        (await backend.body(_Labels)).new_labels,
        await _find(backend, name, version=version or -1),
    )
    request = api.LabelPromptRequest(
        prompt_id=found.id, labels=Strings(values=[*found.labels, *added])
    )
    return await _prompt(backend, (await backend(backend.to.prompts.LabelPrompt, request)).prompt)
