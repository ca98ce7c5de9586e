"""Scoring one row with one evaluator."""

from collections.abc import Awaitable, Callable

from evaltrail.api.v1 import evaluator_pb2 as api
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.errors import Refusal
from evaltrail.core.schemas.checking import Validator
from evaltrail.experiment.evaluators import checks, judging
from evaltrail.experiment.evaluators.checks import Score, Unscorable
from evaltrail.experiment.evaluators.domain import TIE, is_comparer, is_pairwise
from evaltrail.experiment.evaluators.tool_calls import tool_call_match
from evaltrail.experiment.models.wire import Members
from evaltrail.experiment.prompts.chats import user_says

_CHECKS: dict[int, Callable[[api.Evaluator, Row], Score]] = {
    api.EVALUATOR_TYPE_EXACT_MATCH: checks.exact_match,
    api.EVALUATOR_TYPE_CONTAINS: checks.contains,
    api.EVALUATOR_TYPE_REGEX: checks.regex,
    api.EVALUATOR_TYPE_NUMERIC_TOLERANCE: checks.numeric_tolerance,
    api.EVALUATOR_TYPE_JSON_MATCH: checks.json_match,
    api.EVALUATOR_TYPE_TOOL_CALL_MATCH: tool_call_match,
}

# Puts a question to a judge's model.
Ask = Callable[[api.Evaluator, Members], Awaitable[Row]]


def why_skipped(evaluator: api.Evaluator, row: Row, base_output: str) -> str | None:
    if is_comparer(evaluator) and not jsontext.is_given(row.expected):
        return "the item has no expected output"
    if evaluator.type == api.EVALUATOR_TYPE_GROUNDEDNESS and not judging.context_of(row):
        return "there is no context"
    if is_pairwise(evaluator) and not base_output:
        return "the base has no output for this input"
    return None


class Scorer:
    def __init__(self, ask: Ask, validator: Validator) -> None:
        self._ask = ask
        self._validator = validator

    async def score(self, evaluator: api.Evaluator, row: Row, base_output: str, into: Row) -> None:
        """Put the score, or why there is none, `into` the row that will be written."""
        name = evaluator.name
        if skipped := why_skipped(evaluator, row, base_output):
            into.score_details[name].skipped = skipped
            return
        try:
            if check := _CHECKS.get(evaluator.type):
                score = check(evaluator, row)
            elif evaluator.schema:
                score = await self._validate(evaluator.schema, row)
            elif is_pairwise(evaluator):
                score = await self._prefer(evaluator, row, base_output, into)
            else:
                score = await self._judge(evaluator, judging.request_to(evaluator, row), into)
        except (Unscorable, Refusal) as failure:
            into.score_details[name].error = str(failure)
            if isinstance(failure, Unscorable) and failure.reply is not None:
                into.score_details[name].reply = failure.reply
            return
        into.scores[name] = float(score.value)
        if score.reason:
            into.score_details[name].reason = score.reason

    async def _validate(self, schema: str, row: Row) -> Score:
        answer = checks.json_in(row.output)
        if answer is None:
            return Score(0, "the output is not JSON")
        violations = await self._validator.violations(schema, [answer])
        return Score(0, "output{}: {}".format(*violations[0])) if violations else Score(1)

    async def _judge(self, judge: api.Evaluator, request: str, into: Row) -> Score:
        answer = await self._ask(judge, {"messages": [user_says(request)]})
        if "cost" in answer.metrics:
            into.metrics["judge_cost"] += answer.metrics["cost"]
        if answer.error:
            raise Unscorable(jsontext.plain(answer.error))
        return judging.read_verdict(jsontext.plain(answer.output))

    async def _prefer(self, judge: api.Evaluator, row: Row, base_output: str, into: Row) -> Score:
        """Both orders, since judges favour a place."""
        if jsontext.same(row.output, base_output):
            return Score(TIE, "the two outputs are the same")
        first, second = [
            await self._judge(judge, judging.request_to(judge, row, answers), into)
            for answers in ((row.output, base_output), (base_output, row.output))
        ]
        as_a, as_b = (each.reason or each.value for each in (first, second))
        reason = f"As answer A: {as_a}\nAs answer B: {as_b}"
        return Score((first.value + 1 - second.value) / 2, reason)
