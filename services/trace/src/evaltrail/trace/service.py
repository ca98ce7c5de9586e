"""The RPCs that read and score traces."""

from collections.abc import Collection
from datetime import datetime

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.experiment_pb2 import FindRowsRequest, FoundRow
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.errors import Invalid, NotFound, Unavailable
from evaltrail.core.ids import derived_trace, trace_id_of
from evaltrail.core.limits import NAME_CHARACTERS_MAX, check_count, check_name, check_text
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import DEFAULT_PROJECT
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment
from evaltrail.trace import reading, row_traces
from evaltrail.trace.intake import Intake
from evaltrail.trace.scores import SCORES, write_scores
from evaltrail.trace.sql import SQL

PAGE_TRACES_MAX = 500
LISTED_BYTES_MAX = 32 * 1024


def choose_project(having: Collection[str], given_id: str) -> str:
    """Of those that have a trace with the id."""
    if DEFAULT_PROJECT in having:
        return DEFAULT_PROJECT
    if len(having) > 1:
        raise Invalid(f'several projects have a trace "{given_id[:300]}"; give a "projectId"')
    return next(iter(having), "")


class TraceService:
    def __init__(self, store: Store, intake: Intake, peers: Peers) -> None:
        self._store = store
        self._intake = intake
        self._experiments = ExperimentServiceStub(peers["experiment"])

    async def list_traces(
        self, call: Call, request: api.ListTracesRequest
    ) -> api.ListTracesResponse:
        project_id = await call.projects(request.project_id)
        check_text("q", request.q, NAME_CHARACTERS_MAX)
        size = min(page_size(request.limit), PAGE_TRACES_MAX)
        before = read_cursor(request.cursor, tuple[datetime, str])
        await self._intake.settle()
        found = await reading.search_traces(
            self._store, project_id, request, size + 1, before=before, bytes_max=LISTED_BYTES_MAX
        )
        traces, cursor = page(found, size, lambda each: (moment(each.start_time), each.trace_id))
        await reading.add_scores(self._store, traces)
        return api.ListTracesResponse(traces=traces, next_cursor=cursor)

    async def _sent(self, project_id: str, trace_id: str) -> api.Trace | None:
        return next(iter(await reading.find_traces(self._store, project_id, [trace_id])), None)

    async def _completed(self, trace: api.Trace, found: FoundRow | None) -> api.Trace:
        trace.spans.extend(await reading.read_spans(self._store, trace))
        await reading.add_scores(self._store, [trace])
        if found:
            row_traces.add_row_scores(trace, found)
        return trace

    async def find_trace(
        self, call: Call, requested_project: str, given_id: str
    ) -> tuple[api.Trace, FoundRow | None]:
        """Without the spans that were sent, and without scores."""
        reach, trace_id = await call.projects(requested_project or "*"), trace_id_of(given_id)
        await self._intake.settle()
        sent_to = await self._store.search(SQL["list_projects_of_trace"], trace_id, reach)
        rows: dict[str, FoundRow | None] = {project_id: None for (project_id,) in sent_to}
        query = FindRowsRequest(project_id=reach or "", trace_ids={trace_id, given_id})
        try:
            for each in reversed((await ask(call, self._experiments.FindRows, query)).found):
                rows[each.experiment.project_id] = each
        except Unavailable:
            if not sent_to:  # One that was sent stays readable without its row.
                raise
        project_id = choose_project(rows, given_id)
        trace, found = await self._sent(project_id, trace_id), rows.get(project_id)
        trace = row_traces.with_row(trace, found) if found else trace
        if trace is None:
            raise NotFound.of("trace", given_id)
        return trace, found

    async def find_span(self, trace: api.Trace, span_id: str) -> api.Span:
        """In a trace from `find_trace`, however many spans it has."""
        check_name("spanId", span_id)
        wanted = span_id.lower()
        for span in (*await reading.read_spans(self._store, trace, wanted), *trace.spans):
            if span.span_id.lower() == wanted:
                return span
        raise NotFound.of("span", span_id)

    async def get_trace(self, call: Call, request: api.GetTraceRequest) -> api.GetTraceResponse:
        trace, found = await self.find_trace(call, request.project_id, request.trace_id)
        return api.GetTraceResponse(trace=await self._completed(trace, found))

    async def get_row_trace(
        self, call: Call, request: api.GetRowTraceRequest
    ) -> api.GetRowTraceResponse:
        query = FindRowsRequest(experiment_id=request.experiment_id, row_ids=[request.row_id])
        found = next(iter((await ask(call, self._experiments.FindRows, query)).found), None)
        if found is None:
            raise NotFound.of("row", request.row_id)
        await self._intake.settle()
        sent = await self._sent(found.experiment.project_id, row_traces.trace_id_for(found))
        return api.GetRowTraceResponse(
            trace=await self._completed(row_traces.with_row(sent, found), found)
        )

    async def find_spans(self, call: Call, request: api.FindSpansRequest) -> api.FindSpansResponse:
        check_count("aliases", len(request.aliases))
        project_id = await call.project(request.project_id)
        await self._intake.settle()
        found = await self._store.fetch(SQL["find_spans"], project_id, list(request.aliases))
        return api.FindSpansResponse(spans={row["alias"]: reading.span_of(row) for row in found})

    async def add_trace_feedback(
        self, call: Call, request: api.AddTraceFeedbackRequest
    ) -> api.AddTraceFeedbackResponse:
        trace, _ = await self.find_trace(call, request.project_id, request.trace_id)
        span_id = request.span_id and (await self.find_span(trace, request.span_id)).span_id
        scores = [
            api.TraceScore(
                id=derived_trace(trace.trace_id, span_id, call.caller.id, name)[0],
                name=name,
                value=value,
            )
            for name, value in sorted(request.scores.items())
        ]
        scores += [api.TraceScore(comment=request.comment)] if request.comment else []
        for score in scores:
            score.MergeFrom(api.TraceScore(trace_id=trace.trace_id, span_id=span_id or None))
        return await write_scores(
            self._store, call, trace.project_id, scores, api.AddTraceFeedbackResponse
        )

    async def write_trace_scores(
        self, call: Call, request: api.WriteTraceScoresRequest
    ) -> api.WriteTraceScoresResponse:
        project_id = await call.project(request.project_id)
        return await write_scores(
            self._store, call, project_id, request.scores, api.WriteTraceScoresResponse
        )

    async def list_trace_scores(
        self, call: Call, request: api.ListTraceScoresRequest
    ) -> api.ListTraceScoresResponse:
        project_id = await call.projects(request.project_id)
        self._store.require_whole(SCORES.kind, project_id)
        size = page_size(request.limit)
        found = await self._store.search(
            SQL["list_scores"],
            *(
                project_id,
                list(map(trace_id_of, request.trace_id)) or None,
                request.subject,
                request.name,
            ),
            *(read_cursor(request.cursor, tuple[datetime, str]) or (None, None)),
            size + 1,
        )
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        scores = (api.TraceScore.FromString(row["details"]) for row in rows)
        return api.ListTraceScoresResponse(scores=scores, next_cursor=cursor)
