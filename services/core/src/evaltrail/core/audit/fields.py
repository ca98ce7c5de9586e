"""A thing's values by name, as REST spells them, and how two states of it differ. No I/O."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf.message import Message
from msgspec import Raw

from evaltrail.api.v1 import options_pb2
from evaltrail.api.v1.audit_pb2 import AuditChange, FieldChange
from evaltrail.api.v1.dataset_pb2 import CHANGE_TYPE_ADDED, CHANGE_TYPE_CHANGED, CHANGE_TYPE_REMOVED
from evaltrail.core import jsontext
from evaltrail.core.rpc.declarations import is_list_wrapper, is_map, option, spelled_values
from evaltrail.core.times import moment


class Secret(NamedTuple):
    """Stands for a value that is never shown. Two differ if different events set them."""

    set_by: str


# JSON text, where empty is absent.
Fields = dict[str, str | Secret]


def _one(field: Any, value: Any) -> Any:
    if option(field, options_pb2.json):
        return Raw(value)
    if field.enum_type:
        return spelled_values(field.enum_type).get(value)
    if not field.message_type:
        return value
    if field.message_type.name == "Timestamp":
        return moment(value)
    if is_list_wrapper(field):
        return _value(field.message_type.fields[0], value.values)
    return as_object(value)


def _value(field: Any, value: Any) -> Any:
    if is_map(field):
        of_values = field.message_type.fields_by_name["value"]
        return {key: _one(of_values, value[key]) for key in sorted(value)}
    return [_one(field, each) for each in value] if field.is_repeated else _one(field, value)


def _shown(message: Message) -> Iterator[tuple[Any, Any]]:
    # Bytes are only ever digests and sealed secrets.
    return (
        (field, value) for field, value in message.ListFields() if field.type != field.TYPE_BYTES
    )


def as_object(message: Message) -> dict[str, Any]:
    """Ready for `jsontext.encode`. A count of zero is there, and an empty text or list is not."""
    zeros = {
        field: field.default_value
        for field in message.DESCRIPTOR.fields
        if not (field.has_presence or field.is_repeated or field.enum_type)
        and field.default_value == 0
    }
    given = sorted((zeros | dict(_shown(message))).items(), key=lambda pair: pair[0].index)
    return {field.json_name: _value(field, value) for field, value in given}


def fields_of(message: Message, prefix: str = "") -> Fields:
    """The parts of a map or a nested message have names of their own, such as `scores.accuracy`."""
    fields: Fields = {}
    for field, value in _shown(message):
        name, plain = prefix + field.json_name, _value(field, value)
        if is_map(field):
            fields |= {f"{name}.{key}": jsontext.encode(each) for key, each in plain.items()}
        elif isinstance(plain, dict):
            fields |= fields_of(value, f"{name}.")
        elif plain != []:
            fields[name] = jsontext.encode(plain)
    return fields


def named(**values: object) -> Fields:
    return {name: "" if value is None else jsontext.encode(value) for name, value in values.items()}


def _field_change(name: str, before: str | Secret, after: str | Secret) -> FieldChange:
    if isinstance(before, Secret) or isinstance(after, Secret):
        return FieldChange(name=name, secret=True)
    return FieldChange(name=name, before=before, after=after)


def change_of(
    object_type: str,
    id_: str,
    before: Mapping[str, str | Secret] | None,
    after: Mapping[str, str | Secret] | None,
) -> AuditChange:
    """None is a thing that does not exist."""
    type_ = CHANGE_TYPE_REMOVED if after is None else CHANGE_TYPE_CHANGED
    old, new = before or {}, after or {}
    pairs = ((name, old.get(name, ""), new.get(name, "")) for name in {**new, **old})
    return AuditChange(
        object_type=object_type,
        id=id_,
        type=CHANGE_TYPE_ADDED if before is None else type_,
        fields=[_field_change(*each) for each in pairs if each[0] != "id" and each[1] != each[2]],
    )
