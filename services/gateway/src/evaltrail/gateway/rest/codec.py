"""Protobuf messages to and from JSON, with users' JSON passed through as text.

Lists are converted a field at a time, not a message at a time: the work of choosing a conversion
is then done once for the list, and most of the looping happens in C.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import attrgetter, methodcaller
from typing import Annotated, Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from msgspec import UNSET, Meta, Raw

from evaltrail.api.v1 import options_pb2
from evaltrail.core.errors import Invalid
from evaltrail.core.rpc.declarations import option
from evaltrail.core.times import EXAMPLE_TIME, parse_time, timestamp
from evaltrail.gateway.rest.comments import comment_on

Convert = Callable[[Any], Any]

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
    """How a field's value looks in JSON, and how it gets there and back."""

    annotation: Any
    write: Convert | None = None
    read: Convert | None = None


@lru_cache(maxsize=1024)
def _format_time(seconds: int, nanos: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=nanos // 1000)


def _time_form(field: Any) -> _Form:
    def read(text: str) -> Any:
        if time := parse_time(text):
            return timestamp(time)
        raise Invalid(f'"{field.json_name}" must be a time like {EXAMPLE_TIME}')

    annotation = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
    return _Form(annotation, lambda time: _format_time(time.seconds, time.nanos), read)


def _enum_form(field: Any) -> _Form:
    unspecified, *values = field.enum_type.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    names: dict[int, str] = {
        value.number: value.name.removeprefix(prefix).lower() for value in values
    }
    numbers = {name: number for number, name in names.items()}

    def read(name: str) -> int:
        if name.lower() not in numbers:
            raise Invalid(
                f'"{field.json_name}" is "{name[:100]}"; choose from {", ".join(numbers)}'
            )
        return numbers[name.lower()]

    annotation = Annotated[str, Meta(extra_json_schema={"enum": list(numbers)})]
    return _Form(annotation, lambda number: names.get(number, UNSET), read)


def _write_numbers(numbers: Any) -> dict[str, float]:
    # Whole numbers are written without ".0", as counts were sent.
    return {
        name: int(n) if (n := numbers[name]).is_integer() and abs(n) < _EXACT_INTEGER_MAX else n
        for name in sorted(numbers)
    }


def _read_numbers(numbers: dict[str, float | None]) -> dict[str, float | None]:
    if None in numbers.values():
        return {name: number for name, number in numbers.items() if number is not None}
    return numbers


def _message_form(field: Any) -> _Form:
    message = field.message_type
    if message.GetOptions().map_entry:
        if message.fields_by_name["value"].type == FieldDescriptor.TYPE_DOUBLE:
            return _Form(dict[str, float | bool | None], _write_numbers, _read_numbers)
        return _Form(dict[str, str], lambda texts: dict(sorted(texts.items())))
    if message.full_name == "google.protobuf.Timestamp":
        return _time_form(field)
    if is_strings(field):
        return _Form(
            list[str], lambda strings: list(strings.values), lambda texts: {"values": texts}
        )
    codec = codec_for(message)
    if field.is_repeated:
        return _Form(list[codec.struct], lambda many: codec.write(list(many)), codec.read)  # type: ignore[name-defined]
    return _Form(codec.struct, lambda one: codec.write([one])[0], lambda one: codec.read([one])[0])


def is_strings(field: Any) -> bool:
    return bool(field.message_type) and field.message_type.full_name == "evaltrail.api.v1.Strings"


def _form_of(field: Any) -> _Form:
    if option(field, options_pb2.json):
        return _Form(Raw, lambda text: Raw(text) if text else UNSET, bytes)
    if field.message_type:
        return _message_form(field)
    if field.enum_type:
        return _enum_form(field)
    scalar, read = _SCALARS[field.type], None
    if option(field, options_pb2.numeric):
        scalar, read = str | int, str
    if field.is_repeated:
        return _Form(list[scalar], list, read and (lambda many: list(map(str, many))))  # type: ignore[valid-type]
    return _Form(scalar, None, read)


def _writer(field: Any, form: _Form) -> Callable[[Sequence[Any]], Iterable[Any]]:
    get, write = attrgetter(field.name), form.write
    if not field.has_presence:
        return lambda messages: map(write, map(get, messages)) if write else map(get, messages)
    has = methodcaller("HasField", field.name)
    unset: Any = () if is_strings(field) else None if option(field, options_pb2.nullable) else UNSET
    if write:
        return lambda messages: [write(get(each)) if has(each) else unset for each in messages]
    return lambda messages: [get(each) if has(each) else unset for each in messages]


class Codec:
    def __init__(self, descriptor: Any) -> None:
        forms = [(field, _form_of(field)) for field in descriptor.fields]
        self._writers = [_writer(field, form) for field, form in forms]
        self._readers = [(field.name, form.read) for field, form in forms]
        self.struct: Any = msgspec.defstruct(
            descriptor.name,
            [(field.name, self._annotation(field, form), None) for field, form in forms],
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
        if not self._writers:
            return [self.struct() for _ in messages]
        return list(map(self.struct, *(write(messages) for write in self._writers)))

    def read(self, structs: Sequence[Any]) -> list[dict[str, Any]]:
        """The keyword arguments of each message."""
        names, columns = [], []
        for name, read in self._readers:
            column = list(map(attrgetter(name), structs))
            if any(value is not None for value in column):
                names.append(name)
                columns.append([None if v is None else read(v) for v in column] if read else column)
        if not names:
            return [{} for _ in structs]
        return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


codec_for: Callable[[Any], Codec] = cache(Codec)
