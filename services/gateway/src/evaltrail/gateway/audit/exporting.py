"""Events as the records of a file."""

from collections.abc import Iterator

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.dataset_pb2 import ChangeType
from evaltrail.core.jsontext import encode
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.times import moment

COLUMNS = (
    *("id", "time", "type", "actorId", "actorName"),
    *("entityType", "entityId", "projectId", "requestId", "summary"),
)
VALUE_COLUMNS = (
    "details",
    "objectType",
    "objectId",
    "change",
    "field",
    "before",
    "after",
    "hidden",
)
_ERASED = {"hidden": encode("erased")}
_SECRET = {"hidden": encode("secret")}


def record_of(event: api.AuditEvent) -> dict[str, str]:
    values = (
        *(event.id, moment(event.time), event.type, event.actor.id, event.actor.name),
        *(event.entity_type, event.entity_id, event.project_id, event.request_id, event.summary),
    )
    return {name: encode(value) for name, value in zip(COLUMNS, values, strict=True) if value}


def records_of(found: api.GetAuditEventResponse, *, is_first: bool) -> Iterator[dict[str, str]]:
    """One for the event with its details, and then one for each field that it changed."""
    event = record_of(found.event)
    if is_first:
        yield event | {"details": found.details} | (_ERASED if found.erased else {})
    for change in found.changes:
        record = event | {
            "objectType": encode(change.object_type),
            "objectId": encode(change.id) if change.id else "",
            "change": encode(spelled(ChangeType, change.type)) if change.type else "",
        }
        if not change.fields:
            yield record | (_ERASED if change.erased else {})
        for field in change.fields:
            values = _SECRET if field.secret else {"before": field.before, "after": field.after}
            yield record | {"field": encode(field.name)} | values
