"""Exports as events. They have an entity of their own, so they change nothing that they read."""

from collections.abc import AsyncIterator

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from evaltrail.api.v1.common_pb2 import EXPORT_FORMAT_JSONL, ExportFormat, FilePart
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.rpc.keyring import ALL_PROJECTS
from evaltrail.core.store.commands import entry
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.wording import counted
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.events.v1.export_pb2 import AuditExported, DatasetExported, ExperimentExported

Exported = DatasetExported | ExperimentExported | AuditExported


async def _apply(_db: Db, _change: Change) -> None:
    """The audit trail is their only table."""


def _describe(event: Message) -> str:
    match event:
        case DatasetExported(version=version):
            what = f"version {version}"
        case ExperimentExported(row_count=count, revision=revision):
            what = f"{counted(count, 'row')} at revision {revision}"
        case AuditExported(with_values=with_values):
            what = f"the audit trail{' with its values' * with_values}"
        case _:
            raise unknown_event(event)
    return f"Exported {what} as {spelled(ExportFormat, event.format)}"


EXPORTS = Projection("exports", _apply, _describe, forget=None)


async def recorded(
    store: Store, call: Call, event: Exported, target: Target, parts: AsyncIterator[FilePart]
) -> AsyncIterator[FilePart]:
    """No byte leaves before the event is on disk, and an export that is refused leaves none."""
    first = await anext(parts)
    event.format = event.format or EXPORT_FORMAT_JSONL
    # To NATS, an asterisk in a subject is a wildcard.
    entity = Entity(EXPORTS.kind, target.project_id.replace(ALL_PROJECTS, "all"))
    # A repeated request gets the file again, so it is an export of its own.
    await store.append(call.without_idempotency(), entity, entry(call, event, target), [], Empty())
    yield first
    async for part in parts:
        yield part
