"""How an item becomes a request to a model. No I/O."""

import re
from typing import Any

import msgspec

from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.core import jsontext

_VARIABLE = re.compile(r"\{\{(\w+|metadata\.[^{}]+)\}\}")


class _Message(msgspec.Struct):
    role: str


_decode_chat = msgspec.json.Decoder(list[_Message]).decode


def variables_in(template: str) -> set[str]:
    return set(_VARIABLE.findall(template))


def _is_chat(value: str | msgspec.Raw) -> bool:
    try:
        return bool(_decode_chat(value))
    except msgspec.ValidationError:
        return False


def values_of(item: Item) -> dict[str, str | msgspec.Raw]:
    """The JSON of each variable that the item fills. The expected output is never one."""
    values: dict[str, str | msgspec.Raw] = {
        f"metadata.{key}": value for key, value in jsontext.members(item.metadata).items()
    }
    if not _is_chat(item.input):
        values |= {"input": item.input, **jsontext.members(item.input)}
    return values


def render(template: str, item: Item) -> str:
    """Values go in once, as they are. A variable with no value stays as written."""
    values = values_of(item)
    return _VARIABLE.sub(
        lambda found: jsontext.plain(values[found[1]]) if found[1] in values else found[0], template
    )


def chat_for(template: str, item: Item) -> dict[str, Any]:
    """The request's `messages`, and its `tools` if the item has them."""
    if template:
        return {"messages": [{"role": "user", "content": render(template, item)}]}
    if _is_chat(item.input):
        return {"messages": msgspec.Raw(item.input)}
    members = jsontext.members(item.input)
    if {"messages"} <= set(members) <= {"messages", "tools"} and _is_chat(members["messages"]):
        return members
    return {"messages": [{"role": "user", "content": jsontext.plain(item.input)}]}
