"""Braintrust's rows: how they merge, and what they are as items, rows, spans and scores. No I/O."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp

from evaltrail.api.v1.common_pb2 import Strings
from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.trace_pb2 import Span, TraceScore
from evaltrail.core import jsontext
from evaltrail.core.ids import derived_trace, trace_id_of
from evaltrail.gateway.adapters.backend import raw

Event = dict[str, Any]

_KEEP_FIRST = ("created", "span_id", "root_span_id", "span_parents")
_OF_FEEDBACK = {"scores", "expected", "tags"}
_OF_SPANS = {"input", "output", "error", "metadata", "metrics", "span_attributes"}
_ATTRIBUTE = re.compile(r"braintrust\.(.+)_json")
_SECONDS_MAX = 1 << 33


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def merge(old: Event | None, new: Event) -> Event:
    """As the SDK does within one batch, so that it makes no difference when it flushes."""
    if old is None or not new.get("_is_merge"):
        return new
    result = _merged(old, new) | {key: old[key] for key in _KEEP_FIRST if key in old}
    if tags_of(old) and new.get("tags") is not None:
        result["tags"] = list(dict.fromkeys([*tags_of(old), *tags_of(new)]))
    return dict(result)


def split_feedback(event: Event) -> tuple[Event | None, Event | None]:
    """The span's own part and the feedback, which the SDK merges if they share a flush."""
    if "_audit_source" not in event or not (event.get("_is_merge") or "comment" in event):
        return event, None
    own = {key: value for key, value in event.items() if key not in _OF_FEEDBACK}
    has_own = "comment" not in event and own.keys() & _OF_SPANS
    return own if has_own else None, event


def object_in(event: Event, key: str) -> dict[str, Any]:
    value = event.get(key)
    return value if isinstance(value, dict) else {}


def json_in(event: Event, key: str) -> str:
    return "" if event.get(key) is None else jsontext.encode(event[key])


def tags_of(event: Event) -> list[str]:
    tags = event.get("tags")
    return [tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else []


def numbers_in(event: Event, key: str) -> dict[str, float]:
    given = object_in(event, key).items()
    return {
        name: float(jsontext.encode(+n if isinstance(n, int) else n))
        for name, n in given
        if isinstance(n, int | msgspec.Raw)
    }


def item_of(event: Event, *, replaces: bool) -> Item:
    """Our writes keep what they leave out, so to replace an item they must say "none"."""
    return Item(
        id=event["id"],
        input=json_in(event, "input") or "null",
        expected_output=json_in(event, "expected") or "null" * replaces,
        metadata=json_in(event, "metadata") or "null" * replaces,
        tags=Strings(values=tags_of(event)),
    )


def event_of_item(item: Item) -> Event:
    fields = {"input": item.input, "expected": item.expected_output, "metadata": item.metadata}
    return {
        "id": item.id,
        **{k: raw(text) for k, text in fields.items()},
        "tags": list(item.tags.values) or None,
    }


def reparsed(event: Event) -> Event:
    """With its JSON texts opened, so that they can be merged into."""
    return dict(jsontext.parse(jsontext.encode(event)))


def alias(experiment_id: str, id_: str) -> str:
    """Spans and scores are kept by project, and its experiments may share a row's id."""
    return derived_trace(experiment_id, id_)[0]


def _alias_of(event: Event) -> str:
    return alias(str(event.get("experiment_id") or ""), event["id"])


def trace_id(event: Event) -> str:
    root = trace_id_of(str(event.get("root_span_id") or _alias_of(event)))
    return root if re.fullmatch("[0-9a-f]{32}", root) else derived_trace(root)[0]


def _span_id(given: Any) -> str:
    return given if re.fullmatch("[0-9a-f]{16}", str(given)) else derived_trace(str(given))[1]


def _parent(event: Event) -> Any:
    parents = event.get("span_parents")
    return parents[0] if isinstance(parents, list) and parents else None


def is_root(event: Event) -> bool:
    return not _parent(event)


def span_of(event: Event) -> otlp.Span:
    """With every field in an attribute, from which `event_of_span` gets it back."""
    metrics, about = numbers_in(event, "metrics"), object_in(event, "span_attributes")
    start, end = (int(min(max(metrics.get(k, 0), 0), _SECONDS_MAX) * 1e9) for k in ("start", "end"))
    span = otlp.Span(
        trace_id=bytes.fromhex(trace_id(event)),
        span_id=bytes.fromhex(_span_id(event.get("span_id") or event["id"])),
        parent_span_id=b"" if is_root(event) else bytes.fromhex(_span_id(_parent(event))),
        name=str(about.get("name") or "span"),
        start_time_unix_nano=start,
        end_time_unix_nano=end,
    )
    attributes = {
        "braintrust.id": _alias_of(event),
        "braintrust.type": about.get("type"),
        "evaltrail.experiment.id": event.get("experiment_id"),
        "gen_ai.request.model": object_in(event, "metadata").get("model")
        if about.get("type") == "llm"
        else None,
        "gen_ai.usage.input_tokens": object_in(event, "metrics").get("prompt_tokens"),
        "gen_ai.usage.output_tokens": object_in(event, "metrics").get("completion_tokens"),
        **{f"braintrust.{key}_json": json_in(event, key) for key in event if key[:1] != "_"},
    }
    for key, value in attributes.items():
        if value:
            span.attributes.add(key=key).value.string_value = str(value)
    if error := json_in(event, "error"):
        span.status.code, span.status.message = otlp.Status.STATUS_CODE_ERROR, jsontext.plain(error)
    return span


def event_of_span(span: Span) -> Event:
    texts = {
        found[1]: jsontext.plain(value)
        for key, value in jsontext.members(span.attributes).items()
        if (found := _ATTRIBUTE.fullmatch(key))
    }
    texts |= {"input": span.input, "output": span.output}
    return {k: jsontext.parse(text) for k, text in texts.items() if jsontext.is_valid(text)}


def row_of(event: Event, replaced: Row | None) -> Row:
    """As with an item, it must say "none" for what only the replaced row has."""
    origin = object_in(event, "origin")
    row = Row(
        id=event["id"],
        input=json_in(event, "input"),
        output=json_in(event, "output"),
        expected=json_in(event, "expected"),
        error=json_in(event, "error"),
        metadata=json_in(event, "metadata"),
        metrics=numbers_in(event, "metrics"),
        tags=Strings(values=tags_of(event)),
        trace_id=trace_id(event),
        dataset_item_id=str(origin.get("id")) if origin.get("object_type") == "dataset" else None,
    )
    if replaced:
        for name in ("input", "expected", "metadata"):
            if getattr(replaced, name) and not getattr(row, name):
                setattr(row, name, "null")
        if replaced.dataset_item_id and not row.dataset_item_id:
            row.dataset_item_id = ""
        is_stale = replaced.output or replaced.error or replaced.trace_id != row.trace_id
        if is_stale and not (row.output or row.error):
            row.output = "null"  # A new result clears the old error and scores too.
    return row


def scores_of(event: Event) -> Iterator[TraceScore]:
    """They name no span, since those of any span count for the whole case."""

    def score(name: str, **outcome: Any) -> TraceScore:
        return TraceScore(
            id=derived_trace(_alias_of(event), name)[0],
            trace_id=trace_id(event),
            name=name,
            **outcome,
        )

    about, values = object_in(event, "span_attributes"), numbers_in(event, "scores")
    reason = object_in(event, "metadata").get("rationale") if about.get("type") == "score" else None
    for name in object_in(event, "scores"):
        if name in values:
            yield score(
                name, value=values[name], comment=reason if isinstance(reason, str) else None
            )
        else:
            yield score(name, skipped="the scorer gave no score")
    if about.get("type") == "score" and not values and (error := json_in(event, "error")):
        yield score(str(about.get("name")), error=jsontext.plain(error))
