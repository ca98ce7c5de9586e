"""What the pages of the audit trail show."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from urllib.parse import urlencode

from evaltrail.api.v1.audit_pb2 import AuditEvent
from evaltrail.core.audit.events import is_withheld
from evaltrail.core.errors import Invalid, NotFound, Unavailable
from evaltrail.core.rpc.keyring import ALL_PROJECTS
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.times import moment, timestamp
from evaltrail.gateway.web.page import PAGE_SIZE, Context, Loader, Page

_FILTERS = ("entityId", "actor", "type", "requestId")
_NAMED = ("dataset", "experiment", "schedule")


def _midnight(page: Page, name: str, days_later: int) -> datetime | None:
    if not page[name]:
        return None
    try:
        day = date.fromisoformat(page[name]) + timedelta(days=days_later)
    except (ValueError, OverflowError):
        raise Invalid(f'"{name}" must be a date like 2027-01-04') from None
    return datetime.combine(day, time(), UTC)


async def _name(page: Page, kind: str, id_: str) -> str | None:
    """None if it is deleted. The trail must show even while its owner is down, or has halted it."""
    try:
        found = await page.unless_gone(f"Get{kind.title()}", **{f"{kind}_id": id_})
    except (Refused, Unavailable):
        return kind
    return found and str(getattr(found, kind).name)


async def _names(page: Page, events: Iterable[AuditEvent]) -> dict[str, str | None]:
    """By id, of the things that have a page."""
    kinds = {each.entity_id: each.entity_type for each in events if each.entity_type in _NAMED}
    names = await asyncio.gather(*(_name(page, kind, id_) for id_, kind in kinds.items()))
    return dict(zip(kinds, names, strict=True))


async def events(page: Page) -> Context:
    project_id = ALL_PROJECTS if page["entityId"] or page["requestId"] else page.project_id
    times = {"since": _midnight(page, "from", 0), "until": _midnight(page, "to", 1)}
    found = await page.call(
        "ListAuditEvents", *_FILTERS, "cursor", project_id=project_id, limit=PAGE_SIZE, **times
    )
    filters = {"projectId": project_id} | {name: page[name] for name in _FILTERS}
    filters |= {name: at.isoformat() for name, at in times.items() if at}
    return {
        "found": found,
        "names": await _names(page, found.events),
        "withheld": {each.id for each in found.events if is_withheld(each, page.caller)},
        "export": f"/api/v1/audit/export?{urlencode({k: v for k, v in filters.items() if v})}",
    }


async def event(page: Page, id_: str) -> Context:
    found = await page.call("GetAuditEvent", "cursor", event_id=id_, limit=PAGE_SIZE)
    if any(project.id == found.event.project_id for project in page.projects):
        page.project_id = found.event.project_id
    return {"found": found, "names": await _names(page, [found.event])}


async def version(page: Page, id_: str, number: str) -> Context:
    """A version has the time of the event that made it."""
    made = (await page.call("GetVersion", dataset_id=id_, version=number)).version
    until = timestamp(moment(made.created_at) + timedelta(microseconds=1))
    found = await page.call("ListAuditEvents", entity_id=id_, since=made.created_at, until=until)
    if not found.events:
        raise NotFound.of("event", f"of version {number}")
    return await event(page, found.events[0].id)


PAGES: list[tuple[str, str, Loader]] = [
    ("/audit", "audit/list", events),
    ("/audit/{id_}", "audit/event", event),
    ("/datasets/{id_}/versions/{number}", "audit/event", version),
]
