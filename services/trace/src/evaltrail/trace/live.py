"""Scoring new traces with the evaluators that watch live traffic."""

import asyncio

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.api.v1.evaluator_pb2 import Evaluator, ListEvaluatorsRequest, ScoreRowRequest
from evaltrail.api.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from evaltrail.api.v1.experiment_pb2 import FindRowsRequest, ScoreDetail
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.errors import Unavailable
from evaltrail.core.outages import OUTAGES
from evaltrail.core.paging import PAGE_SIZE_MAX
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.store.store import Store
from evaltrail.core.telemetry import log
from evaltrail.trace import live_rules, reading
from evaltrail.trace.scores import TraceIsErased, write_scores
from evaltrail.trace.sql import SQL

TRACES_AT_ONCE = 16
_WITHDRAWN = "its root came later, and the rule or its hourly cap then left the trace out"


class LiveScoring:
    def __init__(self, store: Store, peers: Peers, own_call: Call) -> None:
        self._store = store
        self._evaluators = EvaluatorServiceStub(peers["experiment"])
        self._experiments = ExperimentServiceStub(peers["experiment"])
        self._call = own_call

    async def catch_up(self, project_id: str) -> None:
        while True:  # Each round reads the rules again, so that a pause takes hold at once.
            query = ListEvaluatorsRequest(project_id=project_id, limit=PAGE_SIZE_MAX)
            saved = (await ask(self._call, self._evaluators.ListEvaluators, query)).evaluators
            active = [each for each in saved if each.live.active and each.live.hourly_cap]
            async with self._store.scratch() as db:
                if not active:
                    await db.execute(SQL["drop_unjudged"], project_id)
                    return
                claimed = await db.fetch(SQL["claim_unjudged"], project_id, TRACES_AT_ONCE)
            if not claimed:
                return
            roots = {row["trace_id"]: row["root_span_id"] for row in claimed}
            await self._score_all(project_id, roots, active)
            async with self._store.scratch() as db:
                await db.execute(SQL["finish_unjudged"], project_id, *zip(*claimed, strict=True))

    async def _score_all(
        self, project_id: str, roots: dict[str, str], evaluators: list[Evaluator]
    ) -> None:
        """`roots` has each trace's root's id, by its own."""
        traces = await reading.find_traces(self._store, project_id, list(roots))
        await reading.add_scores(self._store, traces)
        due = [
            (e, trace)
            for trace in traces
            for e in evaluators
            if live_rules.is_due(e, trace, roots[trace.trace_id])
        ]
        if due:
            query = FindRowsRequest(project_id=project_id, trace_ids=roots)
            rows = (await ask(self._call, self._experiments.FindRows, query)).found
            of_experiments = {found.row.trace_id for found in rows}
            await asyncio.gather(
                *(
                    self._score(e, trace, roots[trace.trace_id])
                    for e, trace in due
                    if trace.trace_id not in of_experiments
                )
            )

    async def _score(self, evaluator: Evaluator, trace: api.Trace, root_span_id: str) -> None:
        """Only an outage is raised, and so tried again. Any other failure would just recur."""
        try:
            score = await self._judge(evaluator, trace)
            if score is None and live_rules.earlier_score(evaluator, trace):
                score = api.TraceScore(skipped=_WITHDRAWN)
            if score is None:
                return
            score.id, score.trace_id = live_rules.score_id(evaluator, trace), trace.trace_id
            score.name, score.metadata = evaluator.name, live_rules.metadata_for(root_span_id)
            call = self._call.acting_as(Actor(id=evaluator.id, name=f"evaluator {evaluator.name}"))
            await write_scores(
                self._store, call, trace.project_id, [score], api.WriteTraceScoresResponse
            )
        except OUTAGES:
            raise
        except TraceIsErased:
            pass  # While it was being judged.
        except Exception:
            log.exception("a trace cannot be scored", trace=trace.trace_id, evaluator=evaluator.id)

    async def _judge(self, evaluator: Evaluator, trace: api.Trace) -> api.TraceScore | None:
        if not live_rules.is_chosen(evaluator, trace):
            return None
        if evaluator.live.variables and not trace.spans:
            trace.MergeFrom(api.Trace(spans=await reading.read_spans(self._store, trace)))
        row = live_rules.row_for(evaluator, trace)
        if not row.output:
            return None
        async with self._store.scratch() as db:
            if not await db.fetchval(
                SQL["count_live_score"], evaluator.id, evaluator.live.hourly_cap
            ):
                return None
        request = ScoreRowRequest(evaluator=evaluator, row=row)
        try:
            scored = (await ask(self._call, self._evaluators.ScoreRow, request)).row
        except Refused as refusal:
            return api.TraceScore(error=str(refusal) or "the evaluator failed")
        except Unavailable:  # It is counted when it is tried again.
            async with self._store.scratch() as db:
                await db.execute(SQL["uncount_live_score"], evaluator.id)
            raise
        detail = scored.score_details.get(evaluator.name, ScoreDetail())
        return api.TraceScore(
            value=scored.scores.get(evaluator.name),
            error=detail.error or None,
            skipped=detail.skipped or None,
            comment=detail.reason or detail.reply or None,
        )
