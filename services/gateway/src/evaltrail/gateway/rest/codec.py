"""Protobuf messages to and from JSON, with users' JSON passed through as text.

Lists are converted a field at a time, not a message at a time: the work of choosing a conversion
is then done once for the list, and most of the looping happens in C.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import chain, islice
from operator import attrgetter
from types import GenericAlias
from typing import Annotated, Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from msgspec import UNSET, Meta, Raw

from evaltrail.api.v1 import options_pb2
from evaltrail.core.errors import Invalid
from evaltrail.core.rpc.declarations import is_list_wrapper, is_map, option, spelled_values
from evaltrail.core.times import EXAMPLE_TIME, parse_time, timestamp
from evaltrail.gateway.rest.comments import comment_on

Convert = Callable[[Any], list[Any]]

# Every request may have it, and it means nothing where an id already names the project's object.
PROJECT_ID = "projectId"
_IGNORED_PROJECT = Annotated[str | None, Meta(description="Ignored.")]
_EXACT_INTEGER_MAX = 1 << 53
_SCALARS: dict[int, Any] = {
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_BYTES: bytes,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_INT32: Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)],
    FieldDescriptor.TYPE_INT64: Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)],
    FieldDescriptor.TYPE_STRING: str,
}


@dataclass(frozen=True)
class _Form:
    """How a field's values look in JSON, and how a column of them gets there and back."""

    annotation: Any
    write: Convert = list
    read: Convert = list


def _each(convert: Callable[[Any], Any]) -> Convert:
    return lambda values: list(map(convert, values))


def _in_lists(convert: Convert) -> Convert:
    """Converts the elements of many lists as one column."""

    def convert_lists(lists: Iterable[Any]) -> list[Any]:
        lists = list(lists)
        converted = iter(convert(list(chain.from_iterable(filter(None, lists)))))
        return [list(islice(converted, len(each))) if each else [] for each in lists]

    return convert_lists


def _in_maps(convert: Convert) -> Convert:
    """Converts the values of many maps as one column. Keys are sorted, since maps have no order."""

    def convert_maps(maps: Iterable[Any]) -> list[Any]:
        keyed = [(each, sorted(each) if each else ()) for each in maps]
        converted = iter(convert([each[key] for each, keys in keyed for key in keys]))
        return [dict(zip(keys, converted, strict=False)) if keys else {} for _, keys in keyed]

    return convert_maps


def _where_given(convert: Convert, values: list[Any], otherwise: Any = None) -> list[Any]:
    given = [value for value in values if value is not None]
    if len(given) == len(values):
        return convert(given)
    converted = iter(convert(given) if given else ())
    return [otherwise if value is None else next(converted) for value in values]


@lru_cache(maxsize=1024)
def _format_time(seconds: int, nanos: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=nanos // 1000)


def _time_form(field: Any) -> _Form:
    def read(text: str) -> Any:
        if time := parse_time(text):
            return timestamp(time)
        raise Invalid(f'"{field.json_name}" must be a time like {EXAMPLE_TIME}')

    annotation = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
    return _Form(
        annotation, lambda times: [_format_time(t.seconds, t.nanos) for t in times], _each(read)
    )


def _enum_form(field: Any) -> _Form:
    names = spelled_values(field.enum_type)
    numbers = {name: number for number, name in names.items()}

    def read(name: str) -> int:
        if name.lower() not in numbers:
            raise Invalid(
                f'"{field.json_name}" is "{name[:100]}"; choose from {", ".join(numbers)}'
            )
        return numbers[name.lower()]

    annotation = Annotated[str, Meta(extra_json_schema={"enum": list(numbers)})]
    return _Form(
        annotation, lambda values: [names.get(number, UNSET) for number in values], _each(read)
    )


def _write_numbers(numbers: Any) -> dict[str, float]:
    if not numbers:
        return {}
    # Whole numbers are written without ".0", as counts were sent.
    return {
        name: int(n) if (n := numbers[name]).is_integer() and abs(n) < _EXACT_INTEGER_MAX else n
        for name in sorted(numbers)
    }


def _read_numbers(numbers: dict[str, float | None]) -> dict[str, float | None]:
    if None in numbers.values():
        return {name: number for name, number in numbers.items() if number is not None}
    return numbers


def _value_form(field: Any) -> _Form:
    if option(field, options_pb2.json):
        return _Form(
            Raw, lambda texts: [Raw(text) if text else UNSET for text in texts], _each(bytes)
        )
    if field.enum_type:
        return _enum_form(field)
    if not field.message_type:
        is_numeric = option(field, options_pb2.numeric)
        return _Form(str | int, read=_each(str)) if is_numeric else _Form(_SCALARS[field.type])
    if field.message_type.full_name == "google.protobuf.Timestamp":
        return _time_form(field)
    if is_list_wrapper(field):
        inner = _form_of(field.message_type.fields[0])
        return _Form(
            inner.annotation,
            lambda wrappers: inner.write([each.values for each in wrappers]),
            lambda lists: [{"values": each} for each in inner.read(lists)],
        )
    codec = codec_for(field.message_type)
    return _Form(codec.struct, codec.write, codec.read)


def _form_of(field: Any) -> _Form:
    if is_map(field):
        value = field.message_type.fields_by_name["value"]
        if value.type == FieldDescriptor.TYPE_DOUBLE:
            return _Form(
                dict[str, float | bool | None], _each(_write_numbers), _each(_read_numbers)
            )
        form = _value_form(value)
        return _Form(
            GenericAlias(dict, (str, form.annotation)), _in_maps(form.write), _in_maps(form.read)
        )
    form = _value_form(field)
    if field.is_repeated:
        return _Form(
            GenericAlias(list, form.annotation), _in_lists(form.write), _in_lists(form.read)
        )
    return form


def _writer(field: Any, form: _Form) -> Convert:
    name, get = field.name, attrgetter(field.name)
    if not field.has_presence:
        return lambda messages: form.write(list(map(get, messages)))
    unset: Any = (
        () if is_list_wrapper(field) else None if option(field, options_pb2.nullable) else UNSET
    )
    return lambda messages: _where_given(
        form.write, [get(each) if each.HasField(name) else None for each in messages], unset
    )


def _default(field: Any) -> Any:
    """What stands for a field that was left out, where null must differ from that."""
    return UNSET if option(field, options_pb2.nullable) and field.message_type is None else None


class Codec:
    def __init__(self, descriptor: Any) -> None:
        forms = [(field, _form_of(field)) for field in descriptor.fields]
        self._writers = [_writer(field, form) for field, form in forms]
        self._readers = [(field, form.read, _default(field)) for field, form in forms]
        members: list[Any] = [
            (field.name, self._annotation(field, form), _default(field)) for field, form in forms
        ]
        if descriptor.name.endswith("Request") and "project_id" not in descriptor.fields_by_name:
            members.append((PROJECT_ID, _IGNORED_PROJECT, None))
        self.struct: Any = msgspec.defstruct(
            descriptor.name,
            members,
            namespace={"__doc__": comment_on(descriptor.full_name) or None},
            rename={field.name: field.json_name for field in descriptor.fields},
            # A mistyped field would otherwise lose its data without a word.
            forbid_unknown_fields=True,
            gc=False,
        )

    @staticmethod
    def _annotation(field: Any, form: _Form) -> Any:
        # To a user's JSON value null is a value. To any other field it means unset.
        annotation = form.annotation if form.annotation is Raw else form.annotation | None
        return Annotated[annotation, Meta(description=comment_on(field.full_name) or None)]

    def write(self, messages: Sequence[Any]) -> list[Any]:
        """Structs that msgspec encodes."""
        if not self._writers or not messages:
            return [self.struct() for _ in messages]
        return list(map(self.struct, *(write(messages) for write in self._writers)))

    def read(self, structs: Sequence[Any]) -> list[dict[str, Any]]:
        """The keyword arguments of each message."""
        names, columns = [], []
        for field, read, default in self._readers:
            column = list(map(attrgetter(field.name), structs))
            if default is UNSET:
                column = [
                    None if value is UNSET else value or field.default_value for value in column
                ]
            if column.count(None) < len(column):
                names.append(field.name)
                columns.append(_where_given(read, column))
        if not names:
            return [{} for _ in structs]
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


codec_for: Callable[[Any], Codec] = cache(Codec)
