"""What a service provides for each type of event: how to tell the values before and after it.

An event without a story shows its own fields, and no changes.
"""

from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass

from google.protobuf.message import Message

from evaltrail.api.v1.audit_pb2 import AuditChange
from evaltrail.core.audit.fields import Fields, change_of
from evaltrail.core.audit.past import Past, Step

# Each change has a rising position, from 1.
Changes = AsyncGenerator[tuple[int, AuditChange], None]
# Each thing's fields, by its type and id.
Things = dict[tuple[str, str], Fields]
Evolve = Callable[[Things, Step], None]
# Given a position and a number, at least that many of the changes after it, if there are so many.
Teller = Callable[[Past, int, int], Changes]


@dataclass(frozen=True, slots=True)
class Story:
    changes: Teller | None = None
    # The type of the envelope's details, if they are to be shown beside the event's own fields.
    note: type[Message] | None = None
    # All that users wrote in it is in its records, which its service searches and erases.
    is_all_records: bool = False


Stories = Mapping[type[Message], Story]


def replaying(evolve: Evolve, *types: type[Message], in_entity: bool = False) -> Teller:
    """For settings: replay the thing's events of these types, and compare around the last one."""

    async def changes(past: Past, after: int, _wanted: int) -> Changes:
        own = await past.own()
        if own.is_cut and not own.details:
            yield 1, past.erased(past.target.type, past.target.id)
            return
        things: Things = {}
        async for step in past.earlier(types, in_entity=in_entity):
            evolve(things, step)
        before = {key: dict(fields) for key, fields in things.items()}
        evolve(things, own)
        changed = [key for key in before | things if before.get(key) != things.get(key)]
        for position, key in enumerate(changed[after:], after + 1):
            yield position, change_of(*key, before.get(key), things.get(key))

    return changes


def folded(
    evolve: Evolve, *types: type[Message], in_entity: bool = False
) -> dict[type[Message], Story]:
    """The same story for each of the types."""
    return dict.fromkeys(types, Story(replaying(evolve, *types, in_entity=in_entity)))
