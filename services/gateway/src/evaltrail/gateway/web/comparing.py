"""What the comparison page shows."""

import asyncio
from collections.abc import Sequence
from functools import partial

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.failures import has_failed
from evaltrail.gateway.web.experiments import run_of
from evaltrail.gateway.web.page import Context, Loader, Page
from evaltrail.gateway.web.rendering import as_json

LISTED_CASES = 25
_FILTERS: dict[str, int] = {
    "regressed": api.CASE_FILTER_REGRESSED,
    "failed": api.CASE_FILTER_FAILED,
    "improved": api.CASE_FILTER_IMPROVED,
    "all": api.CASE_FILTER_UNSPECIFIED,
}


def _set_up(experiment: api.Experiment, run: Run | None) -> dict[str, str]:
    """Each setting as JSON text."""
    git = jsontext.members(experiment.repo_info)
    settings: dict[str, str] = {
        **{
            name: jsontext.written(value)
            for name, value in jsontext.members(experiment.parameters).items()
        },
        **{
            f"metadata.{k}": jsontext.written(v)
            for k, v in jsontext.members(experiment.metadata).items()
        },
        **{name: jsontext.written(git[name]) for name in ("branch", "commit") if name in git},
    }
    if experiment.dataset_id:
        settings["dataset"] = jsontext.encode(experiment.dataset_id)
        settings["dataset version"] = str(experiment.dataset_version)
    if run:
        judges = (f"{e.name} v{e.version}" if e.version else e.name for e in run.evaluators)
        settings["evaluators"] = jsontext.encode(", ".join(judges))
        settings["repetitions"] = str(run.repetitions)
        settings["items"] = str(run.progress.total // run.repetitions)
    return settings


def _differences(set_ups: Sequence[dict[str, str]]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for each in set_ups for name in each)
    columns = {name: [each.get(name, "") for each in set_ups] for name in names}
    return {name: values for name, values in columns.items() if len(set(values)) > 1}


def _merit(lower_is_better: set[str], row: api.Row) -> tuple[bool, float]:
    scores = (1 - value if name in lower_is_better else value for name, value in row.scores.items())
    return not has_failed(row), sum(scores)


async def compare(page: Page) -> Context:
    ids = page.request.query_params.getlist("id")
    if not 2 <= len(ids) <= 5:
        raise Invalid("choose two to five experiments to compare")
    # Unless the reader has chosen, the first kind of case of which there are any.
    for shown in [page["show"]] if page["show"] in _FILTERS else _FILTERS:
        found = await page.call(
            "CompareExperiments",
            "score",
            "cursor",
            experiment_ids=ids,
            filter=_FILTERS[shown],
            limit=LISTED_CASES,
        )
        if found.total:
            break
    page.project_id = found.experiments[0].project_id
    runs = await asyncio.gather(*(run_of(page, each) for each in found.experiments))
    measures = [score for summary in found.summaries for score in summary.scores]
    lower = {score.name for score in measures if score.lower_is_better}
    return {
        "found": found,
        "names": list(dict.fromkeys(score.name for score in measures)),
        "worst_first": partial(sorted, key=partial(_merit, lower)),
        "shown": shown,
        "runs": runs,
        "summaries": list(map(as_json, found.summaries)),
        "differences": _differences(list(map(_set_up, found.experiments, runs))),
    }


PAGES: list[tuple[str, str, Loader]] = [("/compare", "experiments/compare", compare)]
