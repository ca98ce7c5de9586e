"""Reading traces from the tables."""

import re
from collections.abc import Sequence
from datetime import datetime

from asyncpg import Record

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.limits import REQUEST_BYTES_MAX, REQUEST_RECORDS_MAX
from evaltrail.core.scanning import budgeted
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment, moment_in, timestamp
from evaltrail.trace.sql import SQL

SPANS_MAX = 10_000
_AS_STORED = (
    *("trace_id", "project_id", "name", "input", "output", "span_count", "error_count"),
    *("input_tokens", "output_tokens", "models", "tags", "environment", "session_id", "user_id"),
    "experiment_id",
)


def span_of(row: Record) -> api.Span:
    span = api.Span(input=row["input"], output=row["output"])
    span.MergeFromString(row["details"])
    return span


def _pattern(text: str) -> str:
    """For the text as JSON writes it, with both cases of each letter, whatever the locale."""
    cases = ({each, each.lower(), each.upper()} for each in jsontext.encode(text)[1:-1])
    return "".join(f"(?:{'|'.join(map(re.escape, sorted(each)))})" for each in cases)


async def search_traces(
    store: Store,
    project_id: str | None,
    query: api.ListTracesRequest,
    limit: int,
    *,
    ids: Sequence[str] | None = None,
    before: tuple[datetime, str] | None = None,
    bytes_max: int = REQUEST_BYTES_MAX,
) -> list[api.Trace]:
    """Without their spans and scores."""
    until = (moment(query.until), "") if query.HasField("until") else None
    rows = await store.search(
        SQL["list_traces"],
        *(project_id, ids, query.name, query.model, list(query.tag), query.environment),
        *(query.session_id, query.user_id, query.experiment_id),
        query.has_error if query.HasField("has_error") else None,
        moment_in(query, "since"),
        *(before or until or (None, None)),
        *(_pattern(query.q), bytes_max, limit),
    )
    return [
        api.Trace(
            start_time=timestamp(row["start_time"]),
            end_time=timestamp(row["end_time"]),
            **{name: row[name] for name in _AS_STORED},
        )
        for row in rows
    ]


async def find_traces(store: Store, project_id: str | None, ids: Sequence[str]) -> list[api.Trace]:
    return await search_traces(store, project_id, api.ListTracesRequest(), len(ids), ids=ids)


async def read_spans(store: Store, trace: api.Trace, span_id: str = "") -> list[api.Span]:
    query = budgeted(SQL["list_spans"])
    return list(
        map(
            span_of, await store.search(query, trace.trace_id, trace.project_id, span_id, SPANS_MAX)
        )
    )


async def add_scores(store: Store, traces: Sequence[api.Trace]) -> None:
    by_key = {(trace.project_id, trace.trace_id): trace for trace in traces}
    ids = [trace.trace_id for trace in traces]
    found = await store.search(
        SQL["list_scores"], None, ids, "", "", None, None, REQUEST_RECORDS_MAX
    )
    for row in reversed(found):
        score = api.TraceScore.FromString(row["details"])
        if trace := by_key.get((row["project_id"], score.trace_id)):
            (trace.scores if score.name else trace.comments).append(score)
