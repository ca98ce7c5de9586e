"""The one route by which the SDK writes every kind of row, and the one for OTLP."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evaltrail.api.v1 import dataset_pb2 as datasets
from evaltrail.api.v1 import experiment_pb2 as experiments
from evaltrail.api.v1.trace_pb2 import FindSpansRequest, TraceScore
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound, TooLarge, Unavailable
from evaltrail.core.ids import derived_trace
from evaltrail.core.limits import RECORD_BYTES_MAX, RECORD_TEXT_MAX, too_large
from evaltrail.core.rpc.statuses import Refused
from evaltrail.gateway.adapters import scores, tokens
from evaltrail.gateway.adapters.backend import PROJECT_HEADER, Backend, write_all
from evaltrail.gateway.adapters.braintrust import events, objects
from evaltrail.gateway.adapters.braintrust.events import Event

_SOURCES = {"external": "EXTERNAL", "app": "ANNOTATION"}
_MERGE_TRIES = 10


class _Batch(msgspec.Struct):
    rows: list[msgspec.Raw]


def _fold(stored: dict[str, Event], sent: Sequence[Event]) -> list[Event]:
    for event in sent:
        stored[event["id"]] = events.merge(stored.get(event["id"]), event)
    return [stored[id_] for id_ in dict.fromkeys(event["id"] for event in sent)]


async def _write_items(backend: Backend, dataset_id: str, sent: Sequence[Event]) -> list[str]:
    service, version = backend.to.datasets, None
    if any(event.get("_is_merge") for event in sent):
        version = (await objects.read_dataset(backend, dataset_id)).version
    query = datasets.FindItemsRequest(dataset_id=dataset_id, ids=[event["id"] for event in sent])
    found = {each.item.id: each.item for each in (await backend(service.FindItems, query)).found}
    merged = _fold(
        {id_: events.reparsed(events.event_of_item(item)) for id_, item in found.items()}, sent
    )

    async def write(items: Sequence[datasets.Item]) -> None:
        nonlocal version
        request = datasets.WriteItemsRequest(dataset_id=dataset_id, items=items, if_version=version)
        written = await backend(service.WriteItems, request)
        version = None if version is None else written.version

    kept = (event for event in merged if not event.get("_object_delete"))
    problems = await write_all(write, [events.item_of(e, replaces=e["id"] in found) for e in kept])
    if gone := [e["id"] for e in merged if e.get("_object_delete") and e["id"] in found]:
        await backend(
            service.DeleteItems, datasets.DeleteItemsRequest(dataset_id=dataset_id, ids=gone)
        )
    return problems


async def _log_items(backend: Backend, dataset_id: str, sent: Sequence[Event]) -> list[str]:
    # The whole dataset, since any write to it makes another's version stale.
    async with backend.to.turn_on(dataset_id, [""]):
        for _ in range(_MERGE_TRIES):
            try:
                return await _write_items(backend, dataset_id, sent)
            except Refused as refusal:
                if refusal.reason != "STALE_VERSION":
                    raise
    raise Unavailable("the dataset keeps changing under this update; try again")


async def _stored_spans(
    backend: Backend, project_id: str, experiment_id: str, ids: Sequence[str]
) -> dict[str, Event]:
    if not ids:
        return {}
    by_alias = {events.alias(experiment_id, id_): id_ for id_ in ids}
    found = await backend(
        backend.to.traces.FindSpans, FindSpansRequest(project_id=project_id, aliases=by_alias)
    )
    return {by_alias[alias]: events.event_of_span(span) for alias, span in found.spans.items()}


async def _stored_rows(
    backend: Backend, experiment_id: str, ids: Sequence[str]
) -> dict[str, experiments.Row]:
    # The database cannot look for a NUL, which must not cost the other rows.
    ids = [id_ for id_ in ids if "\0" not in id_]
    if not (experiment_id and ids):
        return {}
    query = experiments.FindRowsRequest(experiment_id=experiment_id, row_ids=ids)
    found = (await backend(backend.to.experiments.FindRows, query)).found
    return {each.row.id: each.row for each in found}


async def _log_spans(
    backend: Backend, project_id: str, experiment_id: str, sent: Sequence[Event]
) -> list[str]:
    updated = [event["id"] for event in sent if event.get("_is_merge")]
    stored = await _stored_spans(backend, project_id, experiment_id, updated)
    merged = _fold(stored, sent)
    whole = [event for event in merged if "root_span_id" in event or not event.get("_is_merge")]
    problems = [
        f'there is no span "{e["id"][:100]}" to update'
        for e in merged
        if "root_span_id" not in e and e.get("_is_merge")
    ]
    if not whole:
        return problems
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add(spans=map(events.span_of, whole)).spans
    roots = [event for event in whole if experiment_id and events.is_root(event)]
    replaced = await _stored_rows(backend, experiment_id, [root["id"] for root in roots])
    rows = [events.row_of(root, replaced.get(root["id"])) for root in roots]
    given = [score for event in whole for score in events.scores_of(event)]
    exported, of_rows, of_scores = await asyncio.gather(
        backend.to.otlp.export(
            backend.call, request.SerializeToString(), {PROJECT_HEADER: project_id}
        ),
        scores.write_rows(backend, experiment_id, rows),
        scores.write_scores(backend, project_id, given),
    )
    problems += filter(None, [exported.partial_success.error_message, *of_rows, *of_scores])
    if not experiment_id:
        return problems
    counted = {span.trace_id.hex() for span in spans if tokens.may_use_any(span)}
    problems += await tokens.join(backend, project_id, counted)
    traces = {row.trace_id for row in rows} | {score.trace_id for score in given}
    return problems + await scores.join(backend, project_id, traces)


def _feedback(event: Event) -> experiments.Feedback:
    comment = events.object_in(event, "comment").get("text")
    return experiments.Feedback(
        id=str(events.object_in(event, "origin").get("id")) if "comment" in event else event["id"],
        scores=events.numbers_in(event, "scores"),
        expected=events.json_in(event, "expected"),
        tags=events.tags_of(event),
        comment=str(comment or ""),
        source=_SOURCES.get(str(event["_audit_source"]), ""),
    )


async def _log_feedback(
    backend: Backend, project_id: str, experiment_id: str, sent: Sequence[Event]
) -> list[str]:
    """On a case it is that row's review. On any other span it goes to the trace."""
    given = [(event, _feedback(event)) for event in sent]
    rows = await _stored_rows(backend, experiment_id, [f.id for _, f in given])

    async def add(some: Sequence[experiments.Feedback], key: str = "") -> None:
        request = experiments.AddFeedbackRequest(experiment_id=experiment_id, feedback=some)
        await backend(backend.to.experiments.AddFeedback, request, key)

    problems = await write_all(add, [f for _, f in given if f.id in rows and not f.comment])
    for event, feedback in given:
        if feedback.id in rows and feedback.comment:
            # Comments add up, so each has a key of its own against the SDK's repeats.
            key = derived_trace(experiment_id, event["id"], feedback.id, feedback.comment)[0]
            problems += await write_all(partial(add, key=key), [feedback])
    others = [(event, feedback) for event, feedback in given if feedback.id not in rows]
    stored, on_traces = (
        await _stored_spans(backend, project_id, experiment_id, [f.id for _, f in others]),
        list[TraceScore](),
    )
    for event, feedback in others:
        if feedback.id not in stored:
            problems.append(f'there is no row "{feedback.id[:100]}" to give feedback on')
        elif feedback.comment:
            on_traces.append(
                TraceScore(
                    id=event["id"],
                    trace_id=events.trace_id(stored[feedback.id]),
                    comment=feedback.comment,
                )
            )
        else:
            problems += await _log_spans(backend, project_id, experiment_id, [event])
    return problems + await scores.write_scores(backend, project_id, on_traces)


async def _log(backend: Backend, kind: str, id_: str, sent: list[Event]) -> list[str]:
    if kind == "dataset_id":
        return await _log_items(backend, id_, [each for each in sent if "comment" not in each])
    project_id, experiment_id = id_, ""
    if kind == "experiment_id":
        project_id, experiment_id = (await objects.read_experiment(backend, id_)).project_id, id_
    kept = [each for each in sent if not each.get("_object_delete")]
    problems = ["Evaltrail does not offer deleting a span"] * (len(kept) < len(sent))
    parts = list(map(events.split_feedback, kept))
    async with backend.to.turn_on(id_, (each["id"] for each in kept)):
        problems += await _log_spans(
            backend, project_id, experiment_id, [own for own, _ in parts if own]
        )
        return problems + await _log_feedback(
            backend, project_id, experiment_id, [given for _, given in parts if given]
        )


async def log_rows(backend: Backend) -> Any:
    """What can be written is, and then the rest is refused. The SDK's repeats are harmless."""
    groups, problems = defaultdict[tuple[str, str], list[Event]](list), []
    for text in map(jsontext.written, (await backend.body(_Batch)).rows):
        try:
            if len(text) > RECORD_TEXT_MAX:
                raise too_large("a row", RECORD_BYTES_MAX)
            jsontext.check_object("a row", text)
            event = jsontext.parse(text) or {}
        except (Invalid, TooLarge, msgspec.DecodeError) as error:
            problems.append(str(error))
            continue
        kind = next(
            (k for k in ("dataset_id", "experiment_id", "project_id") if event.get(k)), None
        )
        if kind and isinstance(event.get("id"), str):
            groups[kind, str(event[kind])].append(event)
        else:
            problems.append("a row needs an \"id\", and its dataset's, experiment's or project's")
    for (kind, id_), sent in groups.items():
        try:
            problems += await _log(backend, kind, id_, sent)
        except Refused as refusal:
            if not refusal.reason.endswith("_NOT_FOUND"):
                raise
            problems.append(str(refusal))
    if problems:
        raise Invalid(
            f"the other rows were written, but: {'; '.join(dict.fromkeys(problems[:10]))}"
        )
    return {}


async def receive_spans(backend: Backend) -> Any:
    kind, _, name = backend.request.headers.get("x-bt-parent", "").partition(":")
    headers = {}
    if kind == "experiment_id":
        project_id = (await objects.read_experiment(backend, name)).project_id
        headers = {PROJECT_HEADER: project_id, "x-evaltrail-experiment-id": name}
    elif kind == "project_id":
        headers = {PROJECT_HEADER: await backend.call.project(name)}
    elif kind == "project_name":
        # The exporter always names one, so an unknown name leaves the choice to the usual rules.
        with contextlib.suppress(NotFound):
            headers = {PROJECT_HEADER: await backend.call.project_named(name)}
    return await backend.receive_spans(headers)
