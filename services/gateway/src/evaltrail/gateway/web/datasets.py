"""What the dataset pages show."""

import asyncio

from evaltrail.api.v1.evaluator_pb2 import EVALUATOR_TYPE_EXACT_MATCH
from evaltrail.api.v1.run_pb2 import StartRunRequest
from evaltrail.core.errors import Forbidden, NotFound
from evaltrail.gateway.web.experiments import with_summaries
from evaltrail.gateway.web.page import ALL, PAGE_SIZE, Context, Loader, Page


async def datasets(page: Page) -> Context:
    return {"found": await page.listed("ListDatasets")}


async def dataset(page: Page, id_: str) -> Context:
    found = (await page.call("GetDataset", dataset_id=id_)).dataset
    page.project_id = found.project_id
    return {"dataset": found}


async def editing(page: Page, id_: str = "") -> Context:
    if not page.can_edit:
        raise Forbidden("this page needs the editor role")
    return await dataset(page, id_) if id_ else {"dataset": None}


async def items(page: Page, id_: str) -> Context:
    key, _, value = page["meta"].partition("=")
    metadata = {key.strip(): value.strip()} if key else {}
    context, found, versions = await asyncio.gather(
        dataset(page, id_),
        page.call(
            "ListItems",
            "version",
            "status",
            "tag",
            "q",
            "cursor",
            dataset_id=id_,
            metadata=metadata,
            limit=PAGE_SIZE,
        ),
        page.call("ListVersions", dataset_id=id_, limit=PAGE_SIZE),
    )
    return {**context, "found": found, "versions": versions.versions}


async def item(page: Page, id_: str) -> Context:
    context = await dataset(page, id_)
    history = (await page.call("ListItemHistory", dataset_id=id_, item_id=page["id"])).history
    then = await page.call("GetVersion", "version", dataset_id=id_)
    shown = next((each for each in history if each.version <= then.version.version), None)
    if shown is None:
        raise NotFound.of("item", page["id"])
    return context | {"history": history, "shown": shown}


async def versions(page: Page, id_: str) -> Context:
    found = await page.call("ListVersions", "cursor", dataset_id=id_, limit=PAGE_SIZE)
    return await dataset(page, id_) | {"found": found}


async def diff(page: Page, id_: str) -> Context:
    found = await page.call("DiffVersions", "from", "to", "cursor", dataset_id=id_, limit=PAGE_SIZE)
    return await dataset(page, id_) | {"found": found}


async def experiments(page: Page, id_: str) -> Context:
    context = await dataset(page, id_)
    return context | await with_summaries(page, dataset_id=id_)


async def schedules(page: Page, id_: str) -> Context:
    context = await dataset(page, id_)
    return context | {"found": await page.listed("ListSchedules", dataset_id=id_)}


async def run_form(page: Page, id_: str) -> Context:
    context = await editing(page, id_)
    connections, prompts, evaluators, earlier, versions = await asyncio.gather(
        *(
            page.listed(f"List{kind}", limit=ALL)
            for kind in ("Connections", "Prompts", "Evaluators")
        ),
        page.listed("ListExperiments", dataset_id=id_),
        page.call("ListVersions", dataset_id=id_, limit=PAGE_SIZE),
    )
    run = StartRunRequest()
    if all(each.name != "exact_match" for each in evaluators.evaluators):
        run.evaluators.add(type=EVALUATOR_TYPE_EXACT_MATCH)
    return context | {
        "connections": connections.connections,
        "prompts": prompts.prompts,
        "evaluators": evaluators.evaluators,
        "earlier": earlier.experiments,
        "versions": versions.versions,
        "run": run,
    }


async def schedules_run(page: Page, id_: str) -> Context:
    schedule = (await page.call("GetSchedule", schedule_id=id_)).schedule
    context = await run_form(page, schedule.run.dataset_id)
    return context | {"schedule": schedule, "run": schedule.run}


PAGES: list[tuple[str, str, Loader]] = [
    ("/datasets", "datasets/list", datasets),
    ("/datasets/import", "datasets/from_file", editing),
    ("/datasets/{id_}", "datasets/items", items),
    ("/datasets/{id_}/item", "datasets/item", item),
    ("/datasets/{id_}/add", "datasets/add", editing),
    ("/datasets/{id_}/import", "datasets/import", editing),
    ("/datasets/{id_}/versions", "datasets/versions", versions),
    ("/datasets/{id_}/diff", "datasets/diff", diff),
    ("/datasets/{id_}/experiments", "datasets/experiments", experiments),
    ("/datasets/{id_}/schedules", "datasets/schedules", schedules),
    ("/datasets/{id_}/settings", "datasets/settings", dataset),
    ("/datasets/{id_}/run", "datasets/run", run_form),
    ("/datasets/{id_}/schedule", "datasets/schedule", run_form),
    ("/schedules/{id_}/run", "schedules/run", schedules_run),
]
