"""What the experiment pages show."""

import asyncio
from typing import Any

from evaltrail.api.v1.experiment_pb2 import SOURCE_RUN, Experiment
from evaltrail.core.errors import NotFound
from evaltrail.gateway.web.page import ALL, PAGE_SIZE, Context, Loader, Page
from evaltrail.gateway.web.rendering import as_json

LISTED_EXPERIMENTS = 20
_ROW_FILTERS = ("q", "tag", "hasError", "sort", "cursor")


async def run_of(page: Page, experiment: Experiment) -> Any:
    if experiment.source != SOURCE_RUN:
        return None
    return (await page.call("GetRun", run_id=experiment.id)).run


async def with_summaries(page: Page, **filters: Any) -> Context:
    found = await page.listed("ListExperiments", limit=LISTED_EXPERIMENTS, **filters)
    replies = await asyncio.gather(
        *(
            page.call("GetSummary", experiment_id=each.id, no_base=True)
            for each in found.experiments
        )
    )
    runs = await asyncio.gather(*(run_of(page, each) for each in found.experiments))
    planned = [
        (run.progress.total if run else each.planned_row_count) - each.erased_row_count
        for each, run in zip(found.experiments, runs, strict=True)
    ]
    connections = (await page.listed("ListConnections", limit=ALL)).connections if any(runs) else ()
    summaries = [as_json(reply.summary) for reply in replies]
    names = dict.fromkeys(score["name"] for summary in summaries for score in summary["scores"])
    return {
        "found": found,
        "runs": runs,
        "planned": planned,
        "connections": {each.id: each.name for each in connections},
        "summaries": summaries,
        "names": list(names),
    }


async def _experiment(page: Page, id_: str) -> Any:
    experiment = (await page.call("GetExperiment", experiment_id=id_)).experiment
    page.project_id = experiment.project_id
    return experiment


async def _rows(page: Page, id_: str) -> Any:
    return await page.call("ListRows", *_ROW_FILTERS, experiment_id=id_, limit=PAGE_SIZE)


async def experiment(page: Page, id_: str) -> Context:
    found = await _experiment(page, id_)
    run = await run_of(page, found)
    reply, rows = await asyncio.gather(page.call("GetSummary", experiment_id=id_), _rows(page, id_))
    base_id, dataset_id = reply.summary.base_experiment_id, found.dataset_id
    return {
        "experiment": found,
        "run": run,
        "summary": as_json(reply.summary),
        "rows": rows,
        "base": base_id and (await page.call("GetExperiment", experiment_id=base_id)).experiment,
        "dataset": dataset_id and await page.unless_gone("GetVersion", dataset_id=dataset_id),
        "evaluators": run and (await page.listed("ListEvaluators", limit=ALL)).evaluators,
    }


async def row(page: Page, id_: str) -> Context:
    """Its neighbours are those in the page of the grid that it was opened from."""
    found, grid = await asyncio.gather(_experiment(page, id_), _rows(page, id_))
    ids = [each.id for each in grid.rows]
    wanted = page["id"] or next(iter(ids), "")
    rows, datasets = await asyncio.gather(
        page.call("FindRows", experiment_id=id_, row_ids=[wanted]),
        page.listed("ListDatasets", limit=ALL),
    )
    if not rows.found:
        raise NotFound.of("row", wanted)
    place = ids.index(wanted) if wanted in ids else -1
    # A review can move the row in the grid, so its address remembers which one came next.
    next_id = page["next"] or next(iter(ids[place + 1 :]), "")
    before = page.link(id=ids[place - 1], next=None) if place > 0 else None
    after = page.link(id=next_id, next=None) if next_id else None
    if not after and grid.next_cursor:
        after = page.link(id=None, cursor=grid.next_cursor)
    return {
        "experiment": found,
        "row": rows.found[0].row,
        "address": page.link(id=wanted, next=next_id),
        "before": before,
        "after": after,
        "datasets": datasets.datasets,
    }


PAGES: list[tuple[str, str, Loader]] = [
    ("/experiments", "experiments/list", with_summaries),
    ("/experiments/{id_}", "experiments/experiment", experiment),
    ("/experiments/{id_}/row", "experiments/row", row),
]
