"""The types of event that a filter can name."""

import difflib
import re

from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name
from evaltrail.events.v1 import (
    access_pb2,
    dataset_pb2,
    experiment_pb2,
    export_pb2,
    scheduler_pb2,
    trace_pb2,
)

_FILES = (access_pb2, dataset_pb2, experiment_pb2, export_pb2, scheduler_pb2, trace_pb2)
# The files' other messages are parts of events.
_PAST_TENSE = re.compile(r".+[A-Z].*ed|.+(Set|Written)|Signed.+")
_NAMES: list[str] = [name for file in _FILES for name in file.DESCRIPTOR.message_types_by_name]
_TYPES = {name.lower(): name for name in filter(_PAST_TENSE.fullmatch, _NAMES)}


def known_type(given: str) -> str:
    """A mistyped one is refused, since an empty answer would say that nothing happened."""
    if not given or given.lower() in _TYPES:
        return _TYPES.get(given.lower(), "")
    check_name("type", given)
    nearest = [_TYPES[each] for each in difflib.get_close_matches(given.lower(), _TYPES)]
    hint = f"; the nearest are {', '.join(nearest)}" if nearest else ""
    raise Invalid(f'there is no type of event "{given}"{hint}')
