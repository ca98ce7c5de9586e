"""Scores and comments on traces, before and after a write."""

from evaltrail.api.v1.trace_pb2 import TraceScore
from evaltrail.core.audit.fields import Fields, change_of, fields_of, named
from evaltrail.core.audit.past import Past, Step
from evaltrail.core.audit.stories import Changes, Stories, Story
from evaltrail.events.v1.trace_pb2 import TraceScoresWritten
from evaltrail.trace.sql import SQL


def _count(event: TraceScoresWritten) -> int:
    return event.score_count + event.comment_count


def _written(step: Step) -> dict[str, TraceScore]:
    return {score.id: score for score in map(TraceScore.FromString, step.records)}


def _state(score: TraceScore) -> Fields:
    return fields_of(score) | named(createdAt=None)


async def _scores(past: Past, after: int, wanted: int) -> Changes:
    written = _written(await past.own(_count))
    ids, before = list(written)[after : after + wanted], dict[str, Fields]()
    # A project's scores share an entity, so the replay begins where the first of these was written.
    ((since,),) = await past.store.fetch(SQL["find_first_write"], past.entity.id, ids)
    if since is None:
        return
    async for step in past.earlier([TraceScoresWritten], _count, in_entity=True, since=since):
        earlier = _written(step)
        before |= {id_: _state(earlier[id_]) for id_ in earlier.keys() & ids}
    for position, id_ in enumerate(ids, after + 1):
        type_ = "score" if written[id_].name else "comment"
        yield position, change_of(type_, id_, before.get(id_), _state(written[id_]))


STORIES: Stories = {TraceScoresWritten: Story(_scores)}
