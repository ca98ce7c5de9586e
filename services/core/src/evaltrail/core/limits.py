"""The stated limits, and the checks on plain text."""

from collections.abc import Iterable, Sequence

from evaltrail.core.errors import Invalid, TooLarge

MEGABYTE = 1 << 20
FILE_BYTES_MAX = 256 * MEGABYTE
REQUEST_BYTES_MAX = 64 * MEGABYTE
RECORD_BYTES_MAX = 8 * MEGABYTE
# It keeps the list of a command's chunks within one journal message.
COMMAND_BYTES_MAX = 2048 * MEGABYTE
# Escapes and spacing make a record longer as it is written than as it is stored.
RECORD_TEXT_MAX = 4 * RECORD_BYTES_MAX
REQUEST_RECORDS_MAX = 250_000
# Each takes some hundred bytes once decoded, however few it took to send.
REQUEST_OBJECTS_MAX = 2_000_000
REQUEST_VALUES_MAX = 5_000_000
NESTING_MAX = 100
NAME_CHARACTERS_MAX = 256
NOTE_CHARACTERS_MAX = 65_536


def too_large(what: str, bytes_max: int) -> TooLarge:
    return TooLarge(f"{what} is over the limit of {bytes_max // MEGABYTE} MB", limit=bytes_max)


def too_many(what: str, count_max: int) -> TooLarge:
    return TooLarge(f"the request has more {what} than the limit of {count_max:,}")


def check_size(what: str, size: int) -> None:
    if size > RECORD_BYTES_MAX:
        raise too_large(what, RECORD_BYTES_MAX)


def check_count(field: str, count: int) -> None:
    if count > REQUEST_RECORDS_MAX:
        raise TooLarge(
            f'"{field}" has more than the limit of {REQUEST_RECORDS_MAX:,} for one request'
        )


def check_text(field: str, text: str, characters_max: int = NOTE_CHARACTERS_MAX) -> None:
    if len(text) > characters_max:
        raise Invalid(f'"{field}" is over the limit of {characters_max:,} characters')
    if "\0" in text:
        raise Invalid(f'"{field}" holds a NUL character, which only JSON values may')


def check_name(field: str, name: str) -> None:
    if not name.strip():
        raise Invalid(f'"{field}" is missing or blank')
    check_text(field, name, NAME_CHARACTERS_MAX)


def check_names(field: str, names: Iterable[str]) -> None:
    for name in names:
        check_name(field, name)


def check_ids(ids: Sequence[str]) -> list[str]:
    """Returns them without repeats."""
    check_count("ids", len(ids))
    if not ids:
        raise Invalid('"ids" is missing or empty')
    check_names("ids", ids)
    return list(dict.fromkeys(ids))


def check_range(field: str, value: float, highest: int) -> None:
    """0 is an unset field."""
    if not 0 <= value <= highest:
        lowest = "over 0 and up" if isinstance(value, float) else "from 1"
        raise Invalid(f'"{field}" must be {lowest} to {highest:,}')
