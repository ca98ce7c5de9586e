"""Counting a message's records before it is parsed: two bytes can stand for two hundred."""

from functools import cache
from typing import Any

from evaltrail.core.limits import NESTING_MAX, REQUEST_OBJECTS_MAX, REQUEST_VALUES_MAX, too_many

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}
_ELEMENT_BYTES_MIN = 2


@cache
def _fields(descriptor: Any) -> dict[int, tuple[bool, bool, Any]]:
    """By tag: whether the field is a list of objects, whether a list or map at all, and its type.

    The type is None if there is no list inside it.
    """
    found = {}
    for field in descriptor.fields:
        inner = field.message_type
        is_object = bool(field.is_repeated and inner and not inner.GetOptions().map_entry)
        has_lists = inner and any(each.is_repeated or each.message_type for each in inner.fields)
        found[field.number << 3 | _SIZED] = is_object, field.is_repeated, has_lists and inner
    return found


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            break
    return value, at


def may_hold_too_many(data: bytes) -> bool:
    return len(data) > REQUEST_OBJECTS_MAX * _ELEMENT_BYTES_MIN


def check_counts(data: bytes, descriptor: Any) -> None:
    """What is not protobuf is left for the parser to refuse."""
    objects = values = at = 0
    fields, end, outer = _fields(descriptor), len(data), list[tuple[Any, int]]()
    try:
        while at < len(data):
            while at >= end:
                fields, end = outer.pop()
            tag, at = (data[at], at + 1) if data[at] < 0x80 else read_varint(data, at)
            if tag & 7 not in (_SIZED, _VARINT):
                at += _FIXED_BYTES.get(tag & 7, 0)
                continue
            size, at = (data[at], at + 1) if data[at] < 0x80 else read_varint(data, at)
            if tag & 7 == _VARINT:
                continue
            is_object, is_value, inner = fields.get(tag, (False, False, None))
            objects, values = objects + is_object, values + is_value
            if objects > REQUEST_OBJECTS_MAX:
                raise too_many("objects", REQUEST_OBJECTS_MAX)
            if values > REQUEST_VALUES_MAX:
                raise too_many("entries in lists and maps", REQUEST_VALUES_MAX)
            if inner and size and len(outer) < NESTING_MAX:
                outer.append((fields, end))
                fields, end = _fields(inner), at + size
            else:
                at += size
    except IndexError:
        return
