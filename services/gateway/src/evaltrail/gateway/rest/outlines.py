"""Counting a JSON body's entries before it is decoded: three bytes can stand for a hundred.

An outline of a type keeps its objects, which are few by now, and leaves each list or map of plain
values as text, whose commas are then counted. Users' own JSON is never decoded, and does not count.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw, inspect

from evaltrail.core.limits import REQUEST_VALUES_MAX, too_many


class _Object(msgspec.Struct, gc=False):
    """Any object, whatever it holds."""


def _outline(shape: inspect.Type) -> Any:
    """None for what holds no entries."""
    match shape:
        case inspect.Metadata(type=inner):
            return _outline(inner)
        case inspect.UnionType(types=types):
            found = [each for each in map(_outline, types) if each]
            return (found[0] if len(found) == 1 else Raw) if found else None
        case inspect.StructType(fields=fields):
            inside = {field.encode_name: _outline(field.type) for field in fields}
            kept = {f"field{n}": name for n, name in enumerate(inside) if inside[name]}
            members = [(field, inside[name], None) for field, name in kept.items()]
            return msgspec.defstruct("Outline", members, rename=kept, gc=False) | None
        case inspect.ListType(item_type=inspect.StructType() as element):
            return list[_outline(element)] | None  # type: ignore[misc]
        case inspect.ListType(item_type=inspect.RawType()):
            return list[_Object] | None
        case inspect.ListType() | inspect.DictType():
            return Raw
    return None


_outline_of: Callable[[Any], Any] = cache(lambda shape: _outline(inspect.type_info(shape)))


def _entries(outline: Any) -> int:
    if isinstance(outline, Raw):
        return bytes(outline).count(b",")
    if isinstance(outline, msgspec.Struct):
        return sum(map(_entries, filter(None, msgspec.structs.astuple(outline))))
    return len(outline) + sum(map(_entries, outline)) if outline else 0


def check_entries(body: bytes, shape: Any) -> None:
    outline = body.count(b",") > REQUEST_VALUES_MAX and _outline_of(shape)
    if outline and _entries(msgspec.json.decode(body, type=outline)) > REQUEST_VALUES_MAX:
        raise too_many("entries in lists and maps", REQUEST_VALUES_MAX)
