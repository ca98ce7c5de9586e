"""Projects, datasets and experiments: finding or making them, and reading them back."""

import contextlib
from typing import Any

import msgspec

from evaltrail.api.v1 import dataset_pb2 as datasets
from evaltrail.api.v1 import experiment_pb2 as experiments
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.times import moment
from evaltrail.gateway.adapters.backend import NULL, Backend, raw, text_of
from evaltrail.gateway.adapters.braintrust.events import event_of_item

_PAGE_DEFAULT = 1000
_UNITS = {"duration": "s", "cost": "$"}


class _New(msgspec.Struct):
    name: str | None = None
    project_id: str = ""
    description: str | None = None
    metadata: msgspec.Raw = NULL
    tags: list[str] | None = None
    ensure_new: bool | None = None
    base_exp_id: str | None = None
    dataset_id: str | None = None
    dataset_version: str | None = None
    repo_info: msgspec.Raw = NULL


class _Fetch(msgspec.Struct):
    limit: int | None = None
    cursor: str | None = None
    version: str | None = None

    @property
    def size(self) -> int:
        return max(1, min(self.limit or _PAGE_DEFAULT, _PAGE_DEFAULT))


class _Id(msgspec.Struct):
    id: str


def _transaction(version: int) -> str:
    """The SDK takes the greatest of these, as text, for the dataset's version."""
    return f"{version:019}"


async def log_in(backend: Backend) -> Any:
    # The SDK sends its key there next, so behind a proxy that ends TLS this must still say https.
    url = backend.to.public_url
    if not url.startswith("https:"):
        url = str(backend.request.url).partition("/braintrust/")[0]
    return {"org_info": [{"id": "evaltrail", "name": "Evaltrail", "api_url": f"{url}/braintrust"}]}


async def project_id_of(backend: Backend, name: str) -> str:
    """The one of that name if the key may see it, else the key's."""
    with contextlib.suppress(NotFound):
        return await backend.call.project_named(name)
    return await backend.call.project("")


async def open_project(backend: Backend) -> Any:
    name = (await backend.body(_New)).name or ""
    return {"id": await project_id_of(backend, name), "name": name}


async def get_project(backend: Backend, id_: str) -> Any:
    return {"id": id_, "name": backend.call.keyring.projects[await backend.call.project(id_)].name}


def _named(thing: datasets.Dataset | experiments.Experiment) -> dict[str, Any]:
    return {
        "id": thing.id,
        "name": thing.name,
        "project_id": thing.project_id,
        "description": thing.description or None,
        "metadata": raw(thing.metadata),
    }


async def open_dataset(backend: Backend) -> Any:
    new = await backend.body(_New)
    name = new.name or "logs"
    with contextlib.suppress(NotFound):  # First, since a viewer may open one.
        return _named(await backend.dataset_named(name, new.project_id))
    request = datasets.CreateDatasetRequest(
        project_id=new.project_id,
        name=name,
        description=new.description or "",
        metadata=text_of(new.metadata),
    )
    try:
        return _named((await backend(backend.to.datasets.CreateDataset, request)).dataset)
    except Refused as refusal:
        if refusal.reason != "NAME_TAKEN":
            raise
    return _named(await backend.dataset_named(name, new.project_id))


async def read_dataset(backend: Backend, id_: str) -> datasets.Dataset:
    return (
        await backend(backend.to.datasets.GetDataset, datasets.GetDatasetRequest(dataset_id=id_))
    ).dataset


async def get_dataset(backend: Backend, id_: str) -> Any:
    return _named(await read_dataset(backend, id_))


async def summarise_dataset(backend: Backend, id_: str) -> Any:
    return {"data_summary": {"total_records": (await read_dataset(backend, id_)).item_count}}


async def fetch_items(backend: Backend, id_: str) -> Any:
    asked = await backend.body(_Fetch)
    query = datasets.ListItemsRequest(
        dataset_id=id_, version=asked.version or "", limit=asked.size, cursor=asked.cursor or ""
    )
    page = await backend(backend.to.datasets.ListItems, query)
    shared = {"dataset_id": id_, "_xact_id": _transaction(page.version)}
    found = [
        {**event_of_item(item), **shared, "created": item.created_at.ToJsonString()}
        for item in page.items
    ]
    return {"events": found, "cursor": page.next_cursor or None}


def _experiment(experiment: experiments.Experiment) -> dict[str, Any]:
    return {**_named(experiment), "base_exp_id": experiment.base_experiment_id or None}


async def read_experiment(backend: Backend, id_: str) -> experiments.Experiment:
    query = experiments.GetExperimentRequest(experiment_id=id_)
    return (await backend(backend.to.experiments.GetExperiment, query)).experiment


async def open_experiment(backend: Backend) -> Any:
    new = await backend.body(_New)
    request = experiments.CreateExperimentRequest(
        project_id=new.project_id,
        name=new.name or "experiment",
        ensure_new=bool(new.ensure_new) or not new.name,
        description=new.description or "",
        metadata=text_of(new.metadata),
        tags=new.tags,
        base_experiment_id=new.base_exp_id or "",
        dataset_id=new.dataset_id or "",
        dataset_version=(new.dataset_id and new.dataset_version) or "",
        repo_info=text_of(new.repo_info),
    )
    return _experiment((await backend(backend.to.experiments.CreateExperiment, request)).experiment)


async def find_experiments(backend: Backend) -> Any:
    project_id = backend.query("project_id") or await project_id_of(
        backend, backend.query("project_name")
    )
    query = experiments.ListExperimentsRequest(
        project_id=project_id,
        name=backend.query("experiment_name"),
        limit=backend.number("limit", _PAGE_DEFAULT),
    )
    found = (await backend(backend.to.experiments.ListExperiments, query)).experiments
    return {"objects": list(map(_experiment, found))}


async def fetch_rows(backend: Backend, id_: str) -> Any:
    """Each case as one root span, with its scores."""
    asked = await backend.body(_Fetch)
    query = experiments.ListRowsRequest(
        experiment_id=id_, limit=asked.size, cursor=asked.cursor or ""
    )
    page = await backend(backend.to.experiments.ListRows, query)
    found = [
        {
            "id": row.id,
            "experiment_id": id_,
            "_xact_id": _transaction(0),
            **dict.fromkeys(("span_id", "root_span_id"), row.trace_id or row.id),
            "span_parents": None,
            "is_root": True,
            **{
                name: raw(getattr(row, name))
                for name in ("input", "output", "expected", "error", "metadata")
            },
            "tags": list(row.tags.values) or None,
            "scores": dict(row.scores),
            "metrics": dict(row.metrics),
        }
        for row in page.rows
    ]
    return {"events": found, "cursor": page.next_cursor or None}


async def _summary(backend: Backend, id_: str, base_id: str = "") -> experiments.Summary:
    request = experiments.GetSummaryRequest(experiment_id=id_, compare_to=base_id)
    return (await backend(backend.to.experiments.GetSummary, request)).summary


async def _base(backend: Backend, summary: experiments.Summary) -> experiments.Experiment | None:
    """Our default, unless it only happens to be the newest and came from another system."""
    if not summary.base_experiment_id:
        return None
    base = await read_experiment(backend, summary.base_experiment_id)
    if not base.external_id:
        return base
    own = await read_experiment(backend, summary.experiment_id)
    if own.base_experiment_id == base.id:
        return base
    query = experiments.ListExperimentsRequest(project_id=own.project_id, limit=_PAGE_DEFAULT)
    listed = (await backend(backend.to.experiments.ListExperiments, query)).experiments
    earlier = (each for each in listed if moment(each.created_at) < moment(own.created_at))
    return next((each for each in earlier if not each.external_id), None)


async def summarise_experiment(backend: Backend, id_: str) -> Any:
    asked = backend.query("comparison_experiment_id")
    summary = await _summary(backend, id_, asked)
    base = await (read_experiment(backend, asked) if asked else _base(backend, summary))
    if base and base.id != summary.base_experiment_id:
        summary = await _summary(backend, id_, base.id)

    def moves(measure: experiments.Measure) -> dict[str, Any]:
        return {
            "name": measure.name,
            "improvements": measure.improvements if base else 0,
            "regressions": measure.regressions if base else 0,
            "diff": measure.diff if base and measure.HasField("diff") else None,
        }

    return {
        "comparison_experiment_name": base.name if base else None,
        "scores": {s.name: {**moves(s), "score": s.average} for s in summary.scores if s.count},
        "metrics": {
            m.name: {**moves(m), "metric": m.average, "unit": _UNITS.get(m.name, "")}
            for m in summary.metrics
            if m.count
        },
    }


async def find_base(backend: Backend) -> Any:
    base = await _base(backend, await _summary(backend, (await backend.body(_Id)).id))
    if base is None:
        raise Invalid("there is no earlier experiment to be its base")
    return {"base_exp_id": base.id, "base_exp_name": base.name}
