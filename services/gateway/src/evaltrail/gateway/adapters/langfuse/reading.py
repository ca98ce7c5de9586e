"""Experiments and traces, read back in Langfuse's shapes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.trace_pb2 import GetTraceRequest, ListTraceScoresRequest, Span
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.failures import has_failed
from evaltrail.core.times import from_unix, moment, parse_time
from evaltrail.gateway.adapters.backend import Backend, raw
from evaltrail.gateway.adapters.langfuse.paging import cursor_page, limit_of, numbered_page
from evaltrail.gateway.adapters.langfuse.scores import as_version_2, as_version_3, has_value
from evaltrail.gateway.adapters.scores import all_scores

_ENVIRONMENT = "sdk-experiment"


def _id(experiment: api.Experiment) -> str:
    return experiment.external_id or experiment.id


def _name(experiment: api.Experiment) -> str:
    return (
        jsontext.plain(jsontext.members(experiment.parameters).get("runName", ""))
        or experiment.name
    )


def _object(json: str) -> Any:
    return raw(json if json.lstrip().startswith("{") else "")


def _wants(backend: Backend, group: str) -> bool:
    return group in backend.query("fields").split(",")


async def _experiments(
    backend: Backend, id_: str = "", name: str = "", dataset_id: str = ""
) -> list[api.Experiment]:
    is_ours = id_.startswith("exp_")
    query = api.ListExperimentsRequest(external_id="" if is_ours else id_, dataset_id=dataset_id)
    found = backend.every(backend.to.experiments.ListExperiments, query, "experiments")
    return [each async for each in found if id_ in ("", _id(each)) and name in ("", _name(each))]


def _in_period(backend: Backend, time: datetime) -> bool:
    since, until = (parse_time(backend.query(name)) for name in ("fromStartTime", "toStartTime"))
    return (not since or since <= time) and (not until or time < until)


async def list_experiments(backend: Backend) -> Any:
    backend.refuse_filters_but(
        "id", "name", "datasetId", "fromStartTime", "toStartTime", "scoreLimit"
    )
    found = await _experiments(backend, *map(backend.query, ("id", "name", "datasetId")))
    found = [each for each in found if _in_period(backend, moment(each.created_at))]
    start = backend.number("cursor", 0)
    end, data = start + limit_of(backend), []
    for each in found[start:end]:
        scores = None
        if _wants(backend, "scores"):
            given = await all_scores(backend, ListTraceScoresRequest(subject=_id(each)))
            scores = [as_version_3(score, each.project_id) for score in given if has_value(score)]
        data.append(
            {
                "id": _id(each),
                "name": _name(each),
                "description": each.description or None,
                "startTime": moment(each.created_at),
                "endTime": moment(each.created_at),
                "itemCount": each.row_count,
                "datasetId": each.dataset_id or None,
                "metadata": _object(each.metadata),
                "scores": scores,
            }
        )
    return cursor_page(backend, data, str(end) if end < len(found) else "")


def _time(row: api.Row, name: str, experiment: api.Experiment) -> datetime:
    return from_unix(row.metrics.get(name, 0)) or moment(experiment.created_at)


async def _scores_by_trace(
    backend: Backend, rows: Sequence[api.Row], project_id: str
) -> dict[str, list[Any]]:
    found = defaultdict[str, list[Any]](list)
    if (ids := {row.trace_id for row in rows} - {""}) and _wants(backend, "scores"):
        for score in filter(
            has_value, await all_scores(backend, ListTraceScoresRequest(trace_id=ids))
        ):
            found[score.trace_id].append(as_version_3(score, project_id))
    return found


async def list_experiment_items(backend: Backend) -> Any:
    filters = ("experimentId", "experimentName", "datasetId")
    backend.refuse_filters_but(*filters, "fromStartTime", "scoreLimit")
    found = await _experiments(backend, *map(backend.query, filters))
    if not found:
        return cursor_page(backend, [], "")
    if len(found) > 1:
        raise Invalid(
            'Evaltrail lists the items of one experiment at a time; give an "experimentId"'
        )
    (experiment,) = found
    query = api.ListRowsRequest(
        experiment_id=experiment.id, limit=limit_of(backend), cursor=backend.query("cursor")
    )
    page = await backend(backend.to.experiments.ListRows, query)
    scores = await _scores_by_trace(backend, page.rows, experiment.project_id)
    data = [
        {
            "id": row.span_id or row.id,
            "traceId": row.trace_id,
            "startTime": _time(row, "start", experiment),
            "endTime": _time(row, "end", experiment),
            "level": "ERROR" if has_failed(row) else "DEFAULT",
            "environment": _ENVIRONMENT,
            "experimentId": _id(experiment),
            "experimentName": _name(experiment),
            "experimentItemId": row.dataset_item_id or row.id.rpartition(":")[2],
            "experimentDatasetId": experiment.dataset_id or None,
            "input": raw(row.input),
            "output": raw(row.output or row.error),
            "expectedOutput": raw(row.expected),
            "experimentItemMetadata": _object(row.metadata),
            "scores": scores[row.trace_id] if _wants(backend, "scores") else None,
        }
        for row in page.rows
    ]
    return cursor_page(backend, data, page.next_cursor)


def _run(experiment: api.Experiment, dataset_name: str) -> dict[str, Any]:
    return {
        "id": _id(experiment),
        "name": _name(experiment),
        "description": experiment.description or None,
        "metadata": raw(experiment.metadata),
        "datasetId": experiment.dataset_id,
        "datasetName": dataset_name,
        **dict.fromkeys(("createdAt", "updatedAt"), moment(experiment.created_at)),
    }


async def list_runs(backend: Backend, name: str) -> Any:
    found = await _experiments(backend, dataset_id=(await backend.dataset_named(name)).id)
    return numbered_page(backend, [_run(each, name) for each in found])


async def get_run(backend: Backend, name: str, run: str) -> Any:
    found = await _experiments(backend, name=run, dataset_id=(await backend.dataset_named(name)).id)
    if not (run and found):
        raise NotFound.of("run", run)
    experiment, query = found[0], api.ListRowsRequest(experiment_id=found[0].id)
    links = [
        {
            "id": row.id,
            "datasetRunId": _id(experiment),
            "datasetRunName": run,
            "datasetItemId": row.dataset_item_id,
            "traceId": row.trace_id,
            "observationId": row.span_id or None,
            **dict.fromkeys(("createdAt", "updatedAt"), _time(row, "start", experiment)),
        }
        async for row in backend.every(backend.to.experiments.ListRows, query, "rows")
    ]
    return {**_run(experiment, name), "datasetRunItems": links}


def _observation(span: Span, trace_id: str, environment: str) -> dict[str, Any]:
    usage = {"input": span.input_tokens, "output": span.output_tokens}
    usage["total"] = sum(usage.values())
    return {
        "id": span.span_id,
        "traceId": trace_id,
        "parentObservationId": span.parent_span_id or None,
        "type": "GENERATION" if span.model else "SPAN",
        "name": span.name,
        "startTime": moment(span.start_time),
        "endTime": moment(span.end_time),
        "model": span.model or None,
        "modelParameters": None,
        "input": raw(span.input),
        "output": raw(span.output),
        "metadata": raw(span.attributes),
        "level": "ERROR" if span.HasField("error") else "DEFAULT",
        "statusMessage": span.error or None,
        "usage": usage,
        "usageDetails": usage,
        "costDetails": {},
        "environment": environment,
    }


async def get_trace(backend: Backend, id_: str) -> Any:
    trace = (await backend(backend.to.traces.GetTrace, GetTraceRequest(trace_id=id_))).trace
    environment = trace.environment or "default"
    return {
        "id": trace.trace_id,
        "timestamp": moment(trace.start_time),
        "name": trace.name,
        "input": raw(trace.input),
        "output": raw(trace.output),
        "metadata": None,
        "sessionId": trace.session_id or None,
        "userId": trace.user_id or None,
        "tags": list(trace.tags),
        "public": False,
        "environment": environment,
        "htmlPath": f"/traces/{trace.trace_id}",
        "latency": (moment(trace.end_time) - moment(trace.start_time)).total_seconds(),
        "totalCost": 0,
        "observations": [_observation(span, trace.trace_id, environment) for span in trace.spans],
        "scores": [as_version_2(score) for score in trace.scores if has_value(score)],
    }
