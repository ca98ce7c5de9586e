"""Scoring new traces with the evaluators that watch live traffic."""

import asyncio

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.api.v1.evaluator_pb2 import Evaluator, ListEvaluatorsRequest, ScoreRowRequest
from evaltrail.api.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from evaltrail.api.v1.experiment_pb2 import FindRowsRequest, ScoreDetail
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.paging import PAGE_SIZE_MAX
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.store import Store
from evaltrail.trace import live_rules, reading
from evaltrail.trace.scores import write_scores
from evaltrail.trace.sql import SQL

TRACES_AT_ONCE = 16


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
                    await db.execute(SQL["finish_unjudged"], project_id, None)
                    return
                ids = [
                    id_
                    for (id_,) in await db.fetch(SQL["claim_unjudged"], project_id, TRACES_AT_ONCE)
                ]
            if not ids:
                return
            await self._score_all(project_id, ids, active)
            async with self._store.scratch() as db:
                await db.execute(SQL["finish_unjudged"], project_id, ids)

    async def _score_all(
        self, project_id: str, ids: list[str], evaluators: list[Evaluator]
    ) -> None:
        traces = await reading.find_traces(self._store, project_id, ids)
        await reading.add_scores(self._store, traces)
        chosen = [
            (e, trace) for trace in traces for e in evaluators if live_rules.is_chosen(e, trace)
        ]
        if chosen:
            query = FindRowsRequest(project_id=project_id, trace_ids=ids)
            rows = (await ask(self._call, self._experiments.FindRows, query)).found
            of_experiments = {found.row.trace_id for found in rows}
            await asyncio.gather(
                *(
                    self._score(e, trace)
                    for e, trace in chosen
                    if trace.trace_id not in of_experiments
                )
            )

    async def _score(self, evaluator: Evaluator, trace: api.Trace) -> None:
        if evaluator.live.variables and not trace.spans:
            trace.MergeFrom(api.Trace(spans=await reading.read_spans(self._store, trace)))
        row, name = live_rules.row_for(evaluator, trace), evaluator.name
        if not row.output:
            return
        async with self._store.scratch() as db:
            if not await db.fetchval(
                SQL["count_live_score"], evaluator.id, evaluator.live.hourly_cap
            ):
                return
        request = ScoreRowRequest(evaluator=evaluator, row=row)
        scored = (await ask(self._call, self._evaluators.ScoreRow, request)).row
        detail = scored.score_details.get(name, ScoreDetail())
        score = api.TraceScore(
            id=live_rules.score_id(evaluator, trace),
            trace_id=trace.trace_id,
            name=name,
            value=scored.scores.get(name),
            error=detail.error or None,
            skipped=detail.skipped or None,
            comment=detail.reason or detail.reply or None,
        )
        call = self._call.acting_as(Actor(id=evaluator.id, name=f"evaluator {name}"))
        await write_scores(
            self._store, call, trace.project_id, [score], api.WriteTraceScoresResponse
        )
