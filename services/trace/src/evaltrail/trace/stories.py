"""Scores and comments on traces, before and after a write."""

from evaltrail.api.v1.trace_pb2 import TraceScore
from evaltrail.core.audit.fields import Fields, change_of, fields_of, named
from evaltrail.core.audit.past import Past, Step
from evaltrail.core.audit.stories import Changes, Stories, Story
from evaltrail.events.v1.trace_pb2 import TraceScoresWritten
from evaltrail.trace.sql import SQL


def _count(event: TraceScoresWritten) -> int:
    return event.score_count + event.comment_count


def _written(step: Step) -> dict[str | int, TraceScore | None]:
    """By id. One that is erased, which takes its actor too, is there by its place."""
    written: dict[str | int, TraceScore | None] = {}
    for place, score in enumerate(map(TraceScore.FromString, step.records)):
        written |= {score.id: score} if score.HasField("actor") else {place: None}
    return written


def _state(score: TraceScore) -> Fields:
    return fields_of(score) | named(createdAt=None)


async def _before(past: Past, ids: set[str]) -> dict[str, Fields]:
    # A project's scores share an entity, so the replay begins where the first of these was written.
    ((since,),) = await past.store.fetch(SQL["find_first_write"], past.entity.id, list(ids))
    before: dict[str, Fields] = {}
    if since is not None:
        async for step in past.earlier([TraceScoresWritten], _count, in_entity=True, since=since):
            earlier = filter(None, _written(step).values())
            before |= {score.id: _state(score) for score in earlier if score.id in ids}
    return before


async def _scores(past: Past, after: int, wanted: int) -> Changes:
    scores = list(_written(await past.own(_count)).values())[after : after + wanted]
    before = await _before(past, {score.id for score in scores if score})
    for position, score in enumerate(scores, after + 1):
        if score is None:
            yield position, past.erased("score")
        else:
            type_ = "score" if score.name else "comment"
            yield position, change_of(type_, score.id, before.get(score.id), _state(score))


STORIES: Stories = {TraceScoresWritten: Story(_scores, is_all_records=True)}
