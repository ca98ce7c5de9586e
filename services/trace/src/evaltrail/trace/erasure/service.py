"""The RPCs that erase traces and scores."""

import asyncio
from collections.abc import Collection, Sequence

import tenacity
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.core.chores import Chore
from evaltrail.core.errors import Invalid, NotFound, Unavailable
from evaltrail.core.ids import trace_id_of
from evaltrail.core.limits import check_ids, check_name
from evaltrail.core.log.erasures import Overtaken
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import ATTEMPTS_MAX, Turn, entry
from evaltrail.core.store.erasing import Edits, Eraser
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Entry
from evaltrail.events.v1.trace_pb2 import TraceErased, TraceScoresErased
from evaltrail.trace.erasure.requests import traces_in
from evaltrail.trace.erasure.sweeper import INTERVAL_SECONDS, Sweeper
from evaltrail.trace.intake import Intake
from evaltrail.trace.scores import SCORES, is_otlp_id, target_of
from evaltrail.trace.service import choose_project
from evaltrail.trace.sql import SQL
from evaltrail.trace.stream import SpanStream

# Each is an entry of one envelope.
TRACES_MAX = 500
SWEEP_WAIT_SECONDS_MAX = 60


class _ScoreEdits:
    def __init__(self, trace_ids: Collection[str], score_ids: Collection[str]) -> None:
        self._trace_ids, self._score_ids = set(trace_ids), set(score_ids)
        self.has_edited = False

    def plan(self, _event: Message, _entry: Entry) -> Edits:
        return Edits(records=self._edit)

    def _edit(self, record: bytes) -> bytes:
        """Records keep their places, since entries that share an envelope count them off."""
        score = api.TraceScore.FromString(record)
        if score.id not in self._score_ids and score.trace_id not in self._trace_ids:
            return record
        self.has_edited = True
        if score.id in self._score_ids:
            return b""
        # A later write moved it to another trace, where it keeps its place in lists.
        return api.TraceScore(id=score.id, created_at=score.created_at).SerializeToString()


class TraceErasure:
    def __init__(
        self, store: Store, eraser: Eraser, stream: SpanStream, intake: Intake, sweeper: Sweeper
    ) -> None:
        self._store = store
        self._eraser = eraser
        self._stream = stream
        self._intake = intake
        self._sweeper = sweeper

    def late_scores(self, own_call: Call) -> Chore:
        """Erases the scores that were on their way to a trace as it was erased."""
        return Chore(
            "scores of erased traces",
            lambda: self._store.fetch(SQL["list_late_scores"]),
            lambda project_id, trace_id: self._record(own_call, project_id, [trace_id], []),
            INTERVAL_SECONDS,
            1,
        )

    async def erase_trace(
        self, call: Call, request: api.EraseTraceRequest
    ) -> api.EraseTraceResponse:
        check_name("traceId", request.trace_id)
        reach = await call.projects(request.project_id or "*")
        trace_id = trace_id_of(request.trace_id)
        await self._intake.settle()
        known = await self._store.search(SQL["list_projects_that_know_trace"], trace_id, reach)
        projects = {id_ for (id_,) in known} or await self._projects_in_log(call, trace_id, reach)
        if projects:
            await self._erase(call, choose_project(projects, request.trace_id), [trace_id])
        elif is_otlp_id(trace_id):  # Any other id is forgotten with its scores, so may be a repeat.
            raise NotFound(
                f'no span or score of the trace "{trace_id}" is kept.'
                " If it is made from a row, erase that row",
                reason="TRACE_NOT_FOUND",
            )
        return api.EraseTraceResponse()

    async def _projects_in_log(self, call: Call, trace_id: str, reach: str | None) -> set[str]:
        """A search can find what the tables no longer have."""
        found = set[str]()
        for (project_id,) in await self._store.search(SQL["list_scored_projects"], reach, ""):
            async for _, records in self._eraser.read_all(call, Entity(SCORES.kind, project_id)):
                if any(api.TraceScore.FromString(each).trace_id == trace_id for each in records):
                    found.add(project_id)
        if is_otlp_id(trace_id):
            wanted = bytes.fromhex(trace_id)
            async for _, batch, data in self._stream.requests(0):
                if data and wanted in data:
                    keys = await asyncio.to_thread(traces_in, batch, data)
                    found.update(key.project_id for key in keys if key.trace_id == trace_id)
        return {each for each in found if each and reach in (None, each)}

    async def erase_traces(
        self, call: Call, request: api.EraseTracesRequest
    ) -> api.EraseTracesResponse:
        ids = list(dict.fromkeys(map(trace_id_of, check_ids(request.ids))))
        if len(ids) > TRACES_MAX:
            raise Invalid(f'"ids" has more than the limit of {TRACES_MAX} for one request')
        await self._erase(call, await call.project(request.project_id), ids)
        return api.EraseTracesResponse()

    async def erase_trace_scores(
        self, call: Call, request: api.EraseTraceScoresRequest
    ) -> api.EraseTraceScoresResponse:
        project_id, ids = await call.project(request.project_id), check_ids(request.ids)
        erased = await self._record(call, project_id, [], ids)
        return api.EraseTraceScoresResponse(missing=[id_ for id_ in ids if id_ not in erased])

    async def _erase(self, call: Call, project_id: str, trace_ids: Sequence[str]) -> None:
        await self._record(call, project_id, trace_ids, [])
        await self._sweeper.drop_rows()
        await self._intake.settle()  # It notes the spans that have come since an earlier erasure.
        try:
            await self._sweeper.refresh(SWEEP_WAIT_SECONDS_MAX)
        except Unavailable:
            raise Unavailable(
                "the erasure is recorded, and is still going through the stream of spans."
                " Send it again to wait for its end"
            ) from None

    async def _record(
        self, call: Call, project_id: str, trace_ids: Sequence[str], score_ids: Sequence[str]
    ) -> set[str]:
        """Erases these scores, and those of these traces. Returns their ids."""

        async def doomed(db: Db) -> set[str]:
            found = await db.fetch(SQL["find_score_ids"], project_id, trace_ids, score_ids)
            return {id_ for (id_,) in found}

        async def erase(turn: Turn) -> Empty:
            if await doomed(turn.db) != ids:
                raise Overtaken("these traces got scores while they were erased; try again")
            fresh = await turn.db.fetch(
                SQL["list_unerased_traces"], project_id, list(filter(is_otlp_id, trace_ids))
            )
            entries = [entry(call, TraceErased(), target_of(project_id, id_)) for (id_,) in fresh]
            if edits.has_edited and not entries:
                target = target_of(project_id, *trace_ids)
                entries = [entry(call, TraceScoresErased(count=len(ids)), target)]
            if entries:
                # The event cannot name them. A replay begins anew, from chunks that lack them.
                await turn.db.execute(SQL["drop_scores"], project_id, list(ids))
                await turn.record(*entries)
            return Empty()

        entity = Entity(SCORES.kind, project_id)
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Overtaken),
            stop=tenacity.stop_after_attempt(ATTEMPTS_MAX),
            reraise=True,
        ):
            with attempt:
                async with self._store.reading() as db:
                    ids = await doomed(db)
                edits = _ScoreEdits(trace_ids, ids)
                await self._eraser.erase(call.without_idempotency(), entity, edits.plan, erase)
        return ids
