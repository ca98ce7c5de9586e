"""Chats: which values are one, and the variables in a prompt's messages. No I/O."""

from typing import Any

import msgspec

from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_size
from evaltrail.experiment.prompts import templates


class _Message(msgspec.Struct):
    role: str


_decode_roles = msgspec.json.Decoder(list[_Message]).decode
split_messages = msgspec.json.Decoder(list[msgspec.Raw]).decode


def is_messages(value: str | msgspec.Raw) -> bool:
    try:
        return bool(_decode_roles(value))
    except msgspec.ValidationError:
        return False


def _without_placeholders(messages: str) -> str:
    if not messages.lstrip().startswith("["):
        return messages
    kinds = (
        (each, jsontext.members(jsontext.written(each)).get("type"))
        for each in split_messages(messages)
    )
    return jsontext.encode([each for each, kind in kinds if kind != msgspec.Raw(b'"placeholder"')])


def has_user_turn(messages: str) -> bool:
    return any(message.role == "user" for message in _decode_roles(messages))


def chat_in(input_: str) -> dict[str, Any] | None:
    """Its `messages` and its tools, if the input is a message array or an object of only those."""
    members = {"messages": msgspec.Raw(input_)}
    if not input_.lstrip().startswith("["):
        members = jsontext.members(input_)
    is_chat = {"messages"} <= members.keys() <= {"messages", "tools", "tool_choice"}
    return members if is_chat and is_messages(members["messages"]) else None


def user_says(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def check_text(template: str, messages: str, *, is_for_a_run: bool = True) -> None:
    """A saved prompt may also have Langfuse's placeholders, which its client fills."""
    check_size("the prompt", len(template) + len(messages))
    jsontext.check("messages", messages)
    if bool(template) == jsontext.is_given(messages):
        raise Invalid('a prompt has either a "template" or "messages"')
    if not (template or is_messages(messages if is_for_a_run else _without_placeholders(messages))):
        raise Invalid('"messages" must be an array like [{"role": "user", "content": "{{input}}"}]')


def variables_of(template: str, messages: str) -> list[str]:
    found = templates.variables_in(template)

    def note(text: str) -> str:
        found.extend(templates.variables_in(text))
        return text

    jsontext.with_strings(messages, note)
    return list(dict.fromkeys(found))


def rendered(template: str, messages: str, values: templates.Values) -> list[Any]:
    if template:
        return [user_says(templates.render(template, values))]
    templates.check_rendered_size(messages, values)
    return split_messages(
        jsontext.with_strings(messages, lambda text: templates.render(text, values))
    )
