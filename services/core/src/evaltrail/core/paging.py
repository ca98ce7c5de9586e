"""Page sizes and cursors."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec

from evaltrail.core.errors import Invalid

PAGE_SIZE_DEFAULT = 100
PAGE_SIZE_MAX = 10_000

Int32 = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
Int64 = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]

T = TypeVar("T")


def page_size(limit: int) -> int:
    if limit < 0:
        raise Invalid('"limit" is negative')
    return min(limit or PAGE_SIZE_DEFAULT, PAGE_SIZE_MAX)


def offset_of(page_number: int, size: int) -> int:
    """Pages count from 1, and 0 is an unset field."""
    if page_number < 0:
        raise Invalid('"page" is negative')
    return max(page_number - 1, 0) * size


def read_cursor(cursor: str, shape: type[T]) -> T | None:
    if not cursor:
        return None
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise Invalid('"cursor" is not one that this list gave; start again without it') from None


def cursor_of(place: Any) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(place)).decode().rstrip("=")


def cursor_at(*place: float | None) -> str | None:
    """The place ends with a position, which is None at the end of the list."""
    return None if place[-1] is None else cursor_of(place)


def page(
    found: Sequence[T], size: int, place: Callable[[T], Any]
) -> tuple[Sequence[T], str | None]:
    """Split what a query for `size + 1` found into the page and the cursor of the next."""
    if len(found) <= size:
        return found, None
    return found[:size], cursor_of(place(found[size - 1]))
