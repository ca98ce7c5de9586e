"""Users' JSON, which is kept as the text they sent."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from hashlib import sha256
from itertools import accumulate
from typing import Any

import msgspec

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import NESTING_MAX

_STRINGS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_STRINGS_AND_SCALARS = re.compile(_STRINGS.pattern + r'|[^][{}"]++')
_DEPTH_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}
_EXACT_DIGITS_MAX = 400


def _canonical_number(text: str) -> int | msgspec.Raw:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return msgspec.Raw(text)
    if abs(number.adjusted()) > _EXACT_DIGITS_MAX:
        return msgspec.Raw(text)
    return int(number) if number == int(number) else msgspec.Raw(f"{number:f}".rstrip("0"))


_scan = msgspec.json.Decoder(msgspec.Raw).decode
_parse_canonically = msgspec.json.Decoder(float_hook=_canonical_number).decode
_parse_keeping_numbers = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


def check(field: str, text: str) -> None:
    """Refuse text that is neither empty, which means absent, nor JSON within the nesting limit."""
    if not text:
        return
    try:
        _scan(text)
    except msgspec.DecodeError as error:
        raise Invalid(f'"{field}" is not valid JSON: {error}') from None
    except RecursionError:
        raise too_deep(f'"{field}"') from None
    if text[0] != '"' and text.count("[") + text.count("{") > NESTING_MAX:
        brackets = _STRINGS_AND_SCALARS.sub("", text)
        if max(accumulate(map(_DEPTH_STEPS.__getitem__, brackets)), default=0) > NESTING_MAX:
            raise too_deep(f'"{field}"')


def is_valid(text: str) -> bool:
    try:
        check("", text)
    except Invalid:
        return False
    return bool(text)


def check_object(field: str, text: str) -> None:
    check(field, text)
    if is_given(text) and not text.lstrip().startswith("{"):
        raise Invalid(f'"{field}" must be a JSON object')


def too_deep(what: str) -> Invalid:
    return Invalid(f"{what} is nested deeper than the limit of {NESTING_MAX} levels")


def encode(value: Any) -> str:
    return _encode(value).decode()


def is_given(text: str) -> bool:
    """Whether there is a value other than null."""
    return text.strip() not in ("", "null")


def members(text: str) -> dict[str, msgspec.Raw]:
    """An object's members, each still as written. Other values have none."""
    return _split_object(text) if text.lstrip().startswith("{") else {}


def written(text: str | msgspec.Raw) -> str:
    return text if isinstance(text, str) else bytes(text).decode()


def plain(text: str | msgspec.Raw) -> str:
    """A string without its quotes, and any other value as its JSON."""
    text = written(text)
    return msgspec.json.decode(text, type=str) if text.lstrip().startswith('"') else text


def canonical(text: str) -> bytes:
    """The same bytes for the same value, whatever its key order, spacing and escapes."""
    if text[0] == '"' == text[-1] and "\\" not in text:
        return text.encode()
    try:
        return _encode_sorted(_parse_canonically(text))
    except msgspec.ValidationError:  # An integer of thousands of digits.
        return text.encode()


def same(left: str, right: str) -> bool:
    """Whether two texts differ only in spacing and escapes."""
    if left == right or not left or not right:
        return left == right
    try:
        return _encode(_parse_keeping_numbers(left)) == _encode(_parse_keeping_numbers(right))
    except msgspec.ValidationError:
        return False


def value_key(text: str) -> int:
    """A signed 64-bit hash of the value."""
    return int.from_bytes(sha256(canonical(text)).digest()[:8], signed=True)


def with_strings(text: str, change: Callable[[str], str]) -> str:
    """The JSON with each of its strings changed, and all else as written."""
    return _STRINGS.sub(lambda found: encode(change(plain(found[0]))), text)


def from_text(text: str) -> str:
    """For text that may be JSON without saying so: an object or an array, else a string."""
    return text if text[:1] in ("{", "[") and is_valid(text) else encode(text)


def parse(text: str | bytes) -> Any:
    """Into Python's values, except that a number with a fraction stays as it was written."""
    return _parse_keeping_numbers(text)
