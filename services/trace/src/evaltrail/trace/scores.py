"""Scores and comments on traces. Unlike spans they are events, and so are audited and kept."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from google.protobuf.message import Message

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.ids import IdSeries, trace_id_of
from evaltrail.core.limits import check_count, check_name, check_size
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import R, entry
from evaltrail.core.store.projection import Change, Projection, unknown_event
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment, timestamp
from evaltrail.core.wording import counted
from evaltrail.events.v1.envelope_pb2 import Target
from evaltrail.events.v1.trace_pb2 import TraceErased, TraceScoresErased, TraceScoresWritten
from evaltrail.trace.sql import SQL


class TraceIsErased(Invalid):
    default_reason = "TRACE_ERASED"


def is_otlp_id(trace_id: str) -> bool:
    """A score may also name its trace by any text."""
    return bool(re.fullmatch("[0-9a-f]{32}", trace_id))


def target_of(project_id: str, *trace_ids: str) -> Target:
    """The journal is for good, so it gets no id that could be somebody's text."""
    is_named = len(trace_ids) == 1 and is_otlp_id(trace_ids[0])
    return Target(type="trace", id=trace_ids[0] if is_named else "", project_id=project_id)


async def _apply(db: Db, change: Change) -> None:
    if isinstance(change.event, TraceErased):
        ids = [each.target.id for each in change.entries]
        await db.execute(SQL["save_erased_traces"], change.entity_id, ids)
    async for records in change.batches:
        if not (written := list(filter(None, records))):  # An erased one is empty.
            continue
        latest = {score.id: score for score in map(api.TraceScore.FromString, written)}
        rows = [
            (
                s.id,
                s.trace_id or None,
                s.subject or None,
                s.name or None,
                moment(s.created_at),
                s.SerializeToString(),
            )
            for s in latest.values()
        ]
        await db.execute(SQL["save_scores"], change.entity_id, *zip(*rows, strict=True))


def _describe(event: Message) -> str:
    match event:
        case TraceScoresWritten():
            counts = ((event.score_count, "score"), (event.comment_count, "comment"))
            return f"Gave traces {' and '.join(counted(*each) for each in counts if each[0])}"
        case TraceErased():
            return "Erased a trace, with its scores and comments"
        case TraceScoresErased():
            return f"Erased {event.count:,} of the scores and comments on traces"
    raise unknown_event(event)


SCORES = Projection("scores", _apply, _describe, SQL["forget_scores"])


def _check(score: api.TraceScore) -> None:
    check_size("the score", score.ByteSize())
    check_name("id", score.id)
    check_name("traceId", score.trace_id or score.subject)
    for field in ("span_id", "subject", "name"):
        check_name(field, getattr(score, field) or "unset")
    jsontext.check("metadata", score.metadata)
    given = sum(f.name in ("value", "label", "error", "skipped") for f, _ in score.ListFields())
    if given != bool(score.name) or not (score.name or score.comment):
        raise Invalid('give a "name" with a "value" or a "label", or only a "comment"')
    if not math.isfinite(score.value):
        raise Invalid(f'the value of "{score.name}" is not a finite number')


async def write_scores(
    store: Store,
    call: Call,
    project_id: str,
    scores: Sequence[api.TraceScore],
    response_type: Callable[..., R],
) -> R:
    check_count("scores", len(scores))
    fresh, now = IdSeries(), timestamp(datetime.now(UTC))
    for index, score in enumerate(scores):
        score.id = score.id or fresh[index]
        score.actor.CopyFrom(call.caller.actor)
        score.created_at.CopyFrom(now)
        if score.trace_id:
            score.trace_id = trace_id_of(score.trace_id)
        try:
            _check(score)
        except Refusal as refusal:
            raise refusal.at(f"scores[{index}]") from None
    response = response_type(ids=[score.id for score in scores])
    if not scores:
        return response
    named = sum(bool(score.name) for score in scores)
    event = TraceScoresWritten(score_count=named, comment_count=len(scores) - named)
    traces = list({score.trace_id for score in scores})
    for trace_id, _ in await store.fetch(
        SQL["find_erased_traces"], traces, [project_id] * len(traces)
    ):
        raise TraceIsErased(f'the trace "{trace_id}" has been erased, and takes no scores')
    target = target_of(project_id, *traces)
    records = [score.SerializeToString() for score in scores]
    return await store.append(
        call, Entity(SCORES.kind, project_id), entry(call, event, target), records, response
    )
