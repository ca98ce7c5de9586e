"""Events' ids, and who may see how much of an event. No I/O."""

import re
from typing import NamedTuple

from evaltrail.api.v1.audit_pb2 import AuditEvent
from evaltrail.api.v1.options_pb2 import ROLE_ADMIN
from evaltrail.core.errors import NotFound
from evaltrail.core.rpc.keyring import Caller

_ID = re.compile(r"([a-z]+)-([0-9]{12})-([0-9]{3})")
# Only admins may list these, so others learn only that something happened to one.
_FOR_ADMINS = ("key",)


class Address(NamedTuple):
    service: str
    sequence: int
    entry: int


def event_id(service: str, sequence: int, entry: int) -> str:
    """Those of one service sort in the order of its journal."""
    return f"{service}-{sequence:012}-{entry:03}"


def address_of(id_: str) -> Address:
    if (parts := _ID.fullmatch(id_)) and int(parts[2]):
        return Address(parts[1], int(parts[2]), int(parts[3]))
    raise NotFound.of("event", id_)


def is_withheld(event: AuditEvent, caller: Caller) -> bool:
    return event.entity_type in _FOR_ADMINS and caller.role < ROLE_ADMIN


def as_seen_by(event: AuditEvent, caller: Caller) -> AuditEvent:
    if is_withheld(event, caller):
        event.summary = f"Changed a {event.entity_type}; admins can see how"
    return event
