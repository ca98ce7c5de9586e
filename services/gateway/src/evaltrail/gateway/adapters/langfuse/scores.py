"""Scores."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec

from evaltrail.api.v1.trace_pb2 import ListTraceScoresRequest, TraceScore
from evaltrail.core.errors import Invalid
from evaltrail.core.ids import new_id, trace_id_of
from evaltrail.core.times import moment
from evaltrail.gateway.adapters import scores
from evaltrail.gateway.adapters.backend import NULL, Backend, raw, text_of
from evaltrail.gateway.adapters.langfuse.paging import cursor_page, limit_of, numbered_page
from evaltrail.gateway.rest.bodies import decoded
from evaltrail.gateway.rest.responses import json_response

_SESSION = "session:"


class _NewScore(msgspec.Struct, rename="camel"):
    name: str
    value: float | bool | str | None
    id: str | None = None
    trace_id: str | None = None
    observation_id: str | None = None
    session_id: str | None = None
    dataset_run_id: str | None = None
    data_type: str | None = None
    comment: str | None = None
    metadata: msgspec.Raw = NULL


class _Event(msgspec.Struct):
    id: str
    type: str
    body: msgspec.Raw


class _Batch(msgspec.Struct):
    batch: list[_Event]


def _score(sent: msgspec.Raw) -> TraceScore:
    new = decoded(bytes(sent), _NewScore)
    return TraceScore(
        id=new.id or new_id("score"),
        trace_id=new.trace_id and trace_id_of(new.trace_id),
        span_id=new.observation_id,
        subject=new.dataset_run_id or (new.session_id and _SESSION + new.session_id),
        name=new.name,
        value=new.value if isinstance(new.value, float | bool) else None,
        label=new.value if isinstance(new.value, str) else None,
        skipped="it has no value" if new.value is None else None,
        is_boolean=isinstance(new.value, bool) or new.data_type == "BOOLEAN" or None,
        comment=new.comment,
        metadata=text_of(new.metadata),
    )


async def _save(
    backend: Backend, sent: Sequence[msgspec.Raw]
) -> tuple[list[TraceScore], list[str]]:
    given, problems, project_id = [], [], await backend.call.project("")
    for each in sent:
        try:
            given.append(_score(each))
        except Invalid as error:
            problems.append(str(error))
    problems += await scores.write_scores(backend, project_id, given)
    return given, problems + await scores.join(
        backend, project_id, {s.trace_id for s in given} - {""}
    )


async def save_scores(backend: Backend) -> Any:
    sent = await backend.body(msgspec.Raw)
    if not text_of(sent).startswith("["):
        given, problems = await _save(backend, [sent])
        if problems:
            raise Invalid(problems[0])
        return {"id": given[0].id}
    batch = decoded(bytes(sent), list[msgspec.Raw])
    _, problems = await _save(backend, batch)
    if not problems:
        return json_response({}, HTTPStatus.ACCEPTED)
    counts = {"accepted": len(batch) - len(problems), "rejected": len(problems)}
    return json_response(
        {**counts, "errors": [{"message": p} for p in problems]}, HTTPStatus.MULTI_STATUS
    )


async def ingest(backend: Backend) -> Any:
    events = (await backend.body(_Batch)).batch
    of_scores = [event for event in events if event.type == "score-create"]
    _, problems = await _save(backend, [event.body for event in of_scores])
    errors = [{"id": "", "status": HTTPStatus.BAD_REQUEST, "message": each} for each in problems]
    errors += [
        {
            "id": e.id,
            "status": HTTPStatus.NOT_FOUND,
            "message": f"Evaltrail does not offer {e.type[:50]} events; send OTLP",
        }
        for e in events
        if e.type != "score-create"
    ]
    successes = [] if problems else [{"id": e.id, "status": HTTPStatus.CREATED} for e in of_scores]
    return json_response({"successes": successes, "errors": errors}, HTTPStatus.MULTI_STATUS)


def has_value(score: TraceScore) -> bool:
    return score.HasField("value") or score.HasField("label")


def as_version_2(score: TraceScore) -> dict[str, Any]:
    kind = (
        "CATEGORICAL" if score.HasField("label") else "BOOLEAN" if score.is_boolean else "NUMERIC"
    )
    is_session, time = score.subject.startswith(_SESSION), moment(score.created_at)
    return {
        "id": score.id,
        "name": score.name,
        "dataType": kind,
        "value": score.value,
        "stringValue": score.label or str(bool(score.value)) if kind != "NUMERIC" else None,
        "traceId": score.trace_id or None,
        "observationId": score.span_id or None,
        "sessionId": score.subject.removeprefix(_SESSION) if is_session else None,
        "datasetRunId": None if is_session else score.subject or None,
        "comment": score.comment or None,
        "metadata": raw(score.metadata),
        "source": "API",
        "environment": "default",
        **dict.fromkeys(("timestamp", "createdAt", "updatedAt"), time),
    }


def as_version_3(score: TraceScore, project_id: str) -> dict[str, Any]:
    value = (
        score.label
        if score.HasField("label")
        else bool(score.value)
        if score.is_boolean
        else score.value
    )
    return {**as_version_2(score), "value": value, "projectId": project_id}


def _query(backend: Backend) -> ListTraceScoresRequest:
    backend.refuse_filters_but("traceId", "name", "sessionId", "datasetRunId", "experimentId")
    session = backend.query("sessionId") and _SESSION + backend.query("sessionId")
    return ListTraceScoresRequest(
        trace_id=filter(None, backend.query("traceId").split(",")),
        subject=backend.query("datasetRunId") or backend.query("experimentId") or session,
        name=backend.query("name"),
    )


async def list_version_2(backend: Backend) -> Any:
    found = await scores.all_scores(backend, _query(backend))
    return numbered_page(backend, [as_version_2(each) for each in found if has_value(each)])


async def list_version_3(backend: Backend) -> Any:
    query, project_id = _query(backend), await backend.call.project("")
    query.limit, query.cursor = limit_of(backend), backend.query("cursor")
    page = await backend(backend.to.traces.ListTraceScores, query)
    data = [as_version_3(each, project_id) for each in page.scores if has_value(each)]
    return cursor_page(backend, data, page.next_cursor)
