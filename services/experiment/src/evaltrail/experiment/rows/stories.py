"""Rows before and after a write, made again from the log, since the table keeps only the last."""

from collections.abc import AsyncIterator, Iterator
from operator import attrgetter

from cachetools import LRUCache

from evaltrail.api.v1.experiment_pb2 import Feedback, Row
from evaltrail.core.audit.fields import Fields, change_of, fields_of
from evaltrail.core.audit.past import Past, Step
from evaltrail.core.audit.stories import Changes, Stories, Story
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.streams import Entity
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.rows.domain import merge
from evaltrail.experiment.rows.feedback import apply_review, as_row, lay_over
from evaltrail.experiment.rows.mentions import Mentions

_EVENTS = (events.RowsWritten, events.ResultsRecorded, events.FeedbackAdded)
_count = attrgetter("count")
_MENTIONS = LRUCache[tuple[Entity, int], Mentions](128 * MEGABYTE, attrgetter("bytes"))


def _records(step: Step) -> Iterator[Row | Feedback]:
    type_ = Feedback if isinstance(step.event, events.FeedbackAdded) else Row
    return map(type_.FromString, step.records)


def _ids(step: Step) -> list[str]:
    return list(dict.fromkeys(record.id for record in _records(step)))


class _Replay:
    """Some rows, with their own values and their feedback kept apart as in the table."""

    def __init__(self, ids: list[str]) -> None:
        self._ids = set(ids)
        self._own: dict[str, Row] = {}
        self._feedback: dict[str, Row] = {}

    def evolve(self, step: Step) -> None:
        for record in _records(step):
            if record.id not in self._ids:
                continue
            if isinstance(record, Row):
                merge(self._own.setdefault(record.id, Row()), record)
            else:
                given = as_row(record, step.actor, timestamp(step.time))
                lay_over(self._feedback.setdefault(record.id, Row()), given)

    def as_read(self, id_: str) -> Fields | None:
        if id_ not in self._own:
            return None
        row = Row()
        row.CopyFrom(self._own[id_])
        if id_ in self._feedback:
            apply_review(row, self._feedback[id_])
        return fields_of(row)


async def _mentions(past: Past, own: Step) -> Mentions:
    """Up to this event at least. An erasure changes ids, and so starts them afresh."""
    key = past.entity, (await past.erasures(past.entity)).revision
    known = _MENTIONS.get(key, Mentions())
    if known.last_id >= past.id:
        return known
    ids = await past.earlier_ids(_EVENTS, since=known.last_time)

    async def later() -> AsyncIterator[tuple[Step, list[str]]]:
        async for step in past.steps([each for each in ids if each > known.last_id], _count):
            yield step, _ids(step)
        yield own, _ids(own)

    extended = await known.extended(later())
    if extended.bytes <= _MENTIONS.maxsize:
        _MENTIONS[key] = extended
    return extended


async def _rows(past: Past, after: int, wanted: int) -> Changes:
    own = await past.own(_count)
    ids = _ids(own)[after : after + wanted]
    if not ids:
        return
    rows = _Replay(ids)
    earlier = [each for each in (await _mentions(past, own)).events_naming(ids) if each < past.id]
    async for step in past.steps(earlier, _count):
        rows.evolve(step)
    before = list(map(rows.as_read, ids))
    rows.evolve(own)
    for position, (id_, old) in enumerate(zip(ids, before, strict=True), after + 1):
        if await past.is_tombstone(id_):
            yield position, past.erased("row")
        else:
            yield position, change_of("row", id_, old, rows.as_read(id_))


ROW_STORIES: Stories = dict.fromkeys(_EVENTS, Story(_rows, is_all_records=True))
