"""The RPC that finds a text in scores and comments, and then in the stream of spans."""

import asyncio
import time

from evaltrail.api.v1.erasure_pb2 import FindTextRequest, FindTextResponse, SearchTextResponse
from evaltrail.api.v1.trace_pb2 import TraceScore
from evaltrail.core import finding
from evaltrail.core.finding import Needle
from evaltrail.core.log.streams import Entity
from evaltrail.core.paging import Int64, cursor_of, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.erasing import Eraser
from evaltrail.core.store.store import Store
from evaltrail.trace.erasure.requests import NOBODY, TraceKey, holders_of
from evaltrail.trace.erasure.sweeper import Sweeper
from evaltrail.trace.erasure.walk import Walk
from evaltrail.trace.scores import SCORES
from evaltrail.trace.sql import SQL
from evaltrail.trace.stream import SpanStream


class _Page:
    def __init__(self) -> None:
        self.traces: dict[TraceKey, None] = {}
        self.scores: dict[tuple[str, str], None] = {}
        self._deadline = time.monotonic() + finding.PAGE_SECONDS

    @property
    def is_full(self) -> bool:
        count = len(self.traces) + len(self.scores)
        return count >= finding.PAGE_MATCHES or time.monotonic() > self._deadline

    def response(self, place: str | int | None = None) -> FindTextResponse:
        found = SearchTextResponse(next_cursor=None if place is None else cursor_of([place]))
        for project_id, trace_id in self.traces:
            found.traces.add(project_id=project_id, trace_id=trace_id)
        for project_id, id_ in self.scores:
            found.scores.add(project_id=project_id, id=id_)
        return FindTextResponse(found=found)


class Finder:
    def __init__(self, store: Store, eraser: Eraser, stream: SpanStream, sweeper: Sweeper) -> None:
        self._store = store
        self._eraser = eraser
        self._stream = stream
        self._sweeper = sweeper

    async def find_text(self, call: Call, request: FindTextRequest) -> FindTextResponse:
        """A cursor is the last project whose scores were searched, or the last message."""
        query, page = request.query, _Page()
        needle, reach = Needle(query.text), await call.projects(query.project_id)
        (place,) = read_cursor(query.cursor, tuple[str | Int64]) or ("",)
        if isinstance(place, str):
            for (project_id,) in await self._store.search(
                SQL["list_scored_projects"], reach, place
            ):
                await self._search_scores(call, project_id, needle, page)
                if page.is_full:
                    return page.response(project_id)
            place = 0
        walk = Walk(self._stream, place)
        async for sent, data in walk.requests():
            holders = await asyncio.to_thread(holders_of, needle, sent.batch, data)
            if NOBODY in holders:  # No erasure could name it.
                await self._sweeper.rewrite(sent, data, set())
            for key in sorted(holders - {NOBODY}):
                if reach in (None, key.project_id):
                    page.traces[key] = None
            if page.is_full:
                await walk.finish()
                return page.response(walk.position)
        await walk.finish()
        return page.response()

    async def _search_scores(
        self, call: Call, project_id: str, needle: Needle, page: _Page
    ) -> None:
        async for _, records in self._eraser.read_all(call, Entity(SCORES.kind, project_id)):
            for score in map(TraceScore.FromString, filter(needle.may_be_in, records)):
                score.ClearField("actor")
                score.ClearField("created_at")
                if needle.is_in(score):
                    if score.trace_id:
                        page.traces[TraceKey(project_id, score.trace_id)] = None
                    else:
                        page.scores[project_id, score.id] = None
