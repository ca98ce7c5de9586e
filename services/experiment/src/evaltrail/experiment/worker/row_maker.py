"""Doing one task: its output if it lacks one, and then its scores."""

from collections.abc import Awaitable, Callable, Iterable

from evaltrail.api.v1 import work_pb2 as api
from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT
from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core import jsontext
from evaltrail.core.errors import TooLarge
from evaltrail.core.ids import derived_trace
from evaltrail.experiment.evaluators.domain import is_judge
from evaltrail.experiment.evaluators.scoring import Scorer
from evaltrail.experiment.models.failures import CannotGoOn
from evaltrail.experiment.models.wire import Members, failed
from evaltrail.experiment.prompts.questions import Questions
from evaltrail.experiment.rows.domain import output_of
from evaltrail.experiment.worker.model import Model
from evaltrail.experiment.worker.tools import Tools


class RowMaker:
    def __init__(self, claim: api.ClaimSliceResponse, tools: Tools) -> None:
        self._run, self._tools = claim.run, tools
        self._evaluators = {each.name: each for each in claim.run.evaluators}
        self._connections = {each.connection.id: each for each in claim.connections}
        self._models: dict[tuple[str, str], Model] = {}
        provider = self._connections[claim.run.connection_id].connection.provider
        self._is_agent = provider == PROVIDER_AGENT
        self._questions = Questions(claim.run, provider)

    def follow(self, connections: Iterable[api.OpenConnection]) -> None:
        """Take up changes to the connections, and fail if one that is in use has gone."""
        in_use = {id_ for id_, _ in self._models}
        for opened in connections:
            self._connections[opened.connection.id] = opened
            if opened.connection.id in in_use:
                self._tools.lines.follow(_usable(opened))

    def needs_calls(self, task: api.Task) -> bool:
        return not task.row.output or any(is_judge(self._evaluators[n]) for n in task.scores)

    async def make(
        self,
        task: api.Task,
        spend: Callable[[float], None],
        record_early: Callable[[api.Result], Awaitable[None]] | None,
    ) -> api.Result:
        """`record_early` gets the output before the judges do, so that it outlives a crash."""

        async def ask(asker: Run | Evaluator, question: Members, traceparent: str = "") -> Row:
            earlier = row if asker is self._run else row.score_details.get(asker.name)
            try:
                answer = await self._model(asker).ask(
                    question, traceparent, has_failed_before=bool(earlier and earlier.error)
                )
            except CannotGoOn as failure:
                whose = "" if asker is self._run else f'the judge "{asker.name}": '
                raise CannotGoOn(f"{whose}{failure}") from None
            spend(max(0, answer.metrics.get("cost", 0)))
            is_unpriced = answer.output and "cost" not in answer.metrics
            if is_unpriced and self._run.max_cost and not (asker is self._run and self._is_agent):
                raise CannotGoOn(
                    f'"maxCost" cannot be kept: a call to "{asker.model}" told no cost'
                )
            return answer

        row, has_expected = task.row, jsontext.is_given(task.row.expected)
        awaits_only_scores = task.exists and bool(row.output) and not row.error
        result = api.Result(row=Row(id=row.id) if task.exists else row, has_expected=has_expected)
        if not row.output:
            trace_id, span_id = derived_trace(self._run.id, row.id)
            traceparent = f"00-{trace_id}-{span_id}-01" if self._is_agent else ""
            try:
                answer = await ask(self._run, self._questions.about(row), traceparent)
            except TooLarge as error:
                answer = failed(str(error))
            if answer.trace_id in ("", trace_id):
                answer.trace_id, answer.span_id = trace_id, span_id
            result.row.MergeFrom(answer)
            if answer.error:
                return result
            row.MergeFrom(answer)
        elif task.exists and not awaits_only_scores:  # A failed row, for which one was reused.
            result.row.MergeFrom(output_of(row))
        scorer = Scorer(ask, self._tools.validator)
        evaluators = [self._evaluators[name] for name in task.scores]
        judges = list(filter(is_judge, evaluators))
        for check in (each for each in evaluators if not is_judge(each)):
            await scorer.score(check, row, task.base_output, result.row)
        if judges and record_early and not awaits_only_scores:
            result.awaited.extend(judge.name for judge in judges)
            await record_early(result)
            result = api.Result(row=Row(id=row.id))
        if judges and "judge_cost" in row.metrics:
            result.row.metrics["judge_cost"] = row.metrics["judge_cost"]
        for judge in judges:
            await scorer.score(judge, row, task.base_output, result.row)
        result.awaited.extend(task.deferred)
        return result

    def _model(self, asker: Run | Evaluator) -> Model:
        key = (asker.connection_id, "" if asker is self._run else asker.name)
        if key not in self._models:
            line = self._tools.lines.follow(_usable(self._connections[asker.connection_id]))
            self._models[key] = Model(self._tools.session, line, self._run, asker)
        return self._models[key]


def _usable(opened: api.OpenConnection) -> api.OpenConnection:
    if opened.problem:
        raise CannotGoOn(opened.problem)
    return opened
