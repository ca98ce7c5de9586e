"""What the pages of schedules and settings show."""

from datetime import UTC, datetime, timedelta

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.core.errors import Forbidden
from evaltrail.core.times import spelled_time
from evaltrail.gateway.web.page import ALL, PAGE_SIZE, Context, Loader, Page


def _listing(rpc: str, *filters: str) -> Loader:
    async def load(page: Page) -> Context:
        return {"found": await page.listed(rpc, *filters)}

    return load


async def schedule(page: Page, id_: str) -> Context:
    found = (await page.call("GetSchedule", schedule_id=id_)).schedule
    page.project_id = found.project_id
    firings = await page.call("ListFirings", "cursor", schedule_id=id_, limit=PAGE_SIZE)
    return {"schedule": found, "found": firings}


async def evaluators(page: Page) -> Context:
    connections = (await page.listed("ListConnections", limit=ALL)).connections
    return {
        "found": await page.listed("ListEvaluators"),
        "connections": connections,
        "blank": Evaluator(),
    }


async def deleted(page: Page) -> Context:
    datasets = await page.listed("ListDatasets", limit=ALL, deleted=True)
    experiments = await page.listed("ListExperiments", limit=ALL, deleted=True)
    things = [("dataset", each) for each in datasets.datasets]
    return {"things": things + [("experiment", each) for each in experiments.experiments]}


async def keys(page: Page) -> Context:
    now, own = datetime.now(UTC), page.caller.expires_at
    times = {f"In {days} days": now + timedelta(days) for days in (30, 90, 365)}
    expiries = [(spelled_time(at), text) for text, at in times.items() if not own or at <= own]
    if not page.caller.grants:
        expiries.insert(0, ("", "When your key does" if own else "Never"))
    return {
        "found": await page.call("ListKeys", "cursor", project_id="*", limit=PAGE_SIZE),
        "expiries": expiries,
        "now": now.timestamp(),
    }


async def projects(page: Page) -> Context:
    if not page.is_admin:
        raise Forbidden("this page needs the admin role")
    # Not `page.projects`, which may not yet have a change that was made a moment ago.
    return {"found": await page.call("ListProjects", limit=ALL)}


PAGES: list[tuple[str, str, Loader]] = [
    ("/schedules", "schedules/list", _listing("ListSchedules")),
    ("/schedules/{id_}", "schedules/schedule", schedule),
    ("/settings/connections", "settings/connections", _listing("ListConnections")),
    ("/settings/prompts", "settings/prompts", _listing("ListPrompts", "name")),
    ("/settings/evaluators", "settings/evaluators", evaluators),
    ("/settings/deleted", "settings/deleted", deleted),
    ("/settings/keys", "settings/keys", keys),
    ("/settings/projects", "settings/projects", projects),
]
