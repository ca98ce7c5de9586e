"""Text parameters, from a path, a query or a form, into a request's fields."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec

from evaltrail.core.errors import Invalid
from evaltrail.core.rpc.declarations import is_list_wrapper, is_map
from evaltrail.gateway.rest.codec import PROJECT_ID, codec_for

# The fields of an upload's `options` are parts of the form like any other.
_FLATTENED = "options"


def _leaves(descriptor: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for field in descriptor.fields:
        message = field.message_type
        if field.type == field.TYPE_BYTES:
            continue
        if message and not (
            field.is_repeated or is_list_wrapper(field) or message.name == "Timestamp"
        ):
            prefix = "" if field.name == _FLATTENED else f"{field.json_name}."
            yield from ((prefix + name, (field, *path)) for name, path in _leaves(message))
        else:
            yield field.json_name, (field,)


@cache
def parameters_of(descriptor: Any) -> dict[str, tuple[Any, ...]]:
    """The path of fields that each parameter fills."""
    return dict(_leaves(descriptor))


def read_parameters(descriptor: Any, given: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A map is filled by `name.key=value` or a JSON object, and a list by repeating its name."""
    known = parameters_of(descriptor)
    values: dict[str, Any] = {}
    for name, text in given:
        map_name, _, key = name.partition(".")
        path = known.get(name) or known.get(map_name)
        if path is None or not (name in known or is_map(path[-1])):
            if name == PROJECT_ID:
                continue
            raise Invalid(f'there is no parameter "{name[:100]}"; there are {", ".join(known)}')
        *parents, field = path
        owner = values
        for parent in parents:
            owner = owner.setdefault(parent.json_name, {})
        if is_map(field):
            owner.setdefault(field.json_name, {}).update(
                {key: text} if key else _object(name, text)
            )
        elif text and field.is_repeated:
            owner.setdefault(field.json_name, []).append(text)
        elif text:
            owner[field.json_name] = text
    codec = codec_for(descriptor)
    try:
        return codec.read([msgspec.convert(values, codec.struct, strict=False)])[0]
    except msgspec.ValidationError as error:
        raise Invalid(f"a parameter is wrong: {error}") from None


def _object(name: str, text: str) -> dict[str, str]:
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, str])
    except msgspec.DecodeError as error:
        raise Invalid(f'"{name}" must be a JSON object of strings: {error}') from None
