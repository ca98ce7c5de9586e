"""What Langfuse's spans say about experiments. No I/O."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.trace_pb2 import TraceScore
from evaltrail.core import jsontext
from evaltrail.gateway.adapters.tokens import may_use_any

_ROW_SPAN = "langfuse.experiment.item.root_observation_id"
# Before version 5, the SDK leaves longer metadata out of its spans.
_METADATA_CHARACTERS_MAX = 200


class Run(NamedTuple):
    external_id: str
    name: str
    dataset_id: str = ""
    # A time.
    dataset_version: str = ""
    description: str = ""
    metadata: str = ""


class Found(NamedTuple):
    rows: dict[Run, list[Row]]
    # Of evaluators that raised an exception.
    failures: list[TraceScore]
    # Roots from an SDK that may link them to a run by a request of its own.
    roots: list[Row]
    may_use_tokens: set[str]


def row_id(trace_id: str, item_id: str) -> str:
    return f"{trace_id}:{item_id}"[:256]


def _value(texts: dict[str, str], name: str) -> str:
    return jsontext.from_text(texts[name]) if name in texts else ""


def _object(texts: dict[str, str], name: str) -> str:
    """It comes as one JSON text, or as a text for each key."""
    if name in texts:
        return jsontext.from_text(texts[name])
    keys = (key for key in texts if key.startswith(f"{name}."))
    members = {key[len(name) + 1 :]: msgspec.Raw(_value(texts, key)) for key in keys}
    return jsontext.encode(members) if members else ""


def _error(texts: dict[str, str]) -> str | None:
    if texts.get("langfuse.observation.level") != "ERROR":
        return None
    return texts.get("langfuse.observation.status_message") or "error"


def _result(span: Span, texts: dict[str, str]) -> Row:
    error = _error(texts)
    return Row(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        output=""
        if error
        else _value(texts, "langfuse.observation.output") or _value(texts, "langfuse.trace.output"),
        error=jsontext.encode(error) if error else "",
        metrics={"start": span.start_time_unix_nano / 1e9, "end": span.end_time_unix_nano / 1e9},
    )


def _row(span: Span, texts: dict[str, str]) -> Row:
    row, item_id = _result(span, texts), texts.get("langfuse.experiment.item.id", "")
    row.id = row_id(row.trace_id, item_id or row.span_id)
    row.input = _value(texts, "langfuse.observation.input")
    row.expected = _value(texts, "langfuse.experiment.item.expected_output")
    row.metadata = _object(texts, "langfuse.experiment.item.metadata")
    if item_id and "langfuse.experiment.dataset.id" in texts:
        row.dataset_item_id = item_id
    return row


def _as_seen(stored: str, sent: str) -> str:
    """The item's value if that is what the span's text stands for, else the span's."""
    if not sent:
        return "null" if stored else ""
    if stored.lstrip().startswith('"'):
        agrees = jsontext.from_text(jsontext.plain(stored)) == sent
    else:
        text = jsontext.plain(sent)
        agrees = bool(stored) and jsontext.is_valid(text)
        agrees = agrees and jsontext.canonical(stored) == jsontext.canonical(text)
    return stored if agrees else sent


def complete(row: Row, item: Item) -> None:
    """A span cannot tell "42" from 42. Its item can, unless it was edited after it was fetched."""
    row.input = _as_seen(item.input, row.input)
    row.expected = _as_seen(item.expected_output, row.expected)
    row.tags.CopyFrom(item.tags)
    stored = jsontext.members(item.metadata)
    seen = {
        key: msgspec.Raw(_as_seen(jsontext.written(stored.get(key, "")), jsontext.written(sent)))
        for key, sent in jsontext.members(row.metadata).items()
    }
    if len(item.metadata) > _METADATA_CHARACTERS_MAX:
        seen = stored | seen
    row.metadata = jsontext.encode(seen) if seen else _as_seen(item.metadata, row.metadata)


def _run(texts: dict[str, str], *, is_version_3: bool) -> Run:
    id_, dataset_id = (
        texts["langfuse.experiment.id"],
        texts.get("langfuse.experiment.dataset.id", ""),
    )
    name = texts.get("langfuse.experiment.name") or id_
    return Run(
        # On local data, version 3 makes up another id for each item.
        name if is_version_3 and not dataset_id else id_,
        name,
        dataset_id,
        texts.get("langfuse.experiment.item.version", ""),
        texts.get("langfuse.experiment.description", ""),
        _object(texts, "langfuse.experiment.metadata"),
    )


def _spans(data: bytes) -> Iterator[tuple[Span, str]]:
    for resource in ExportTraceServiceRequest.FromString(data).resource_spans:
        for scope in resource.scope_spans:
            version = scope.scope.version if scope.scope.name == "langfuse-sdk" else ""
            yield from ((span, version.partition(".")[0]) for span in scope.spans)


def read(data: bytes) -> Found:
    found = Found({}, [], [], set())
    for span, major in _spans(data):
        texts = {pair.key: pair.value.string_value for pair in span.attributes}
        span_id, row_span = span.span_id.hex(), texts.get(_ROW_SPAN)
        if may_use_any(span):
            found.may_use_tokens.add(span.trace_id.hex())
        if row_span == span_id and texts.get("langfuse.experiment.id"):
            found.rows.setdefault(_run(texts, is_version_3=major == "3"), []).append(
                _row(span, texts)
            )
        elif (
            row_span
            and texts.get("langfuse.observation.type") == "evaluator"
            and (error := _error(texts))
        ):
            found.failures.append(
                TraceScore(
                    id=span_id,
                    trace_id=span.trace_id.hex(),
                    span_id=row_span,
                    name=span.name,
                    error=error,
                )
            )
        elif not row_span and not span.parent_span_id and major in ("3", "4"):
            found.roots.append(_result(span, texts))
    return found
