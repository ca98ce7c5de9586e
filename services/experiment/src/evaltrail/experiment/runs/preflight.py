"""What a run would call and cost, and why it could only waste model calls."""

from collections import Counter
from collections.abc import Iterator

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT
from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.wording import counted
from evaltrail.experiment.evaluators import judging
from evaltrail.experiment.evaluators.domain import is_comparer, is_judge, is_pairwise, placeholders
from evaltrail.experiment.evaluators.scoring import why_skipped
from evaltrail.experiment.models.prices import cost_of
from evaltrail.experiment.models.wire import Tokens
from evaltrail.experiment.prompts import chats
from evaltrail.experiment.prompts.questions import Questions, values_of
from evaltrail.experiment.prompts.templates import braced, near_variables
from evaltrail.experiment.runs.items import item_count_of, list_items, row_for
from evaltrail.experiment.runs.planning import Plan, models_of, unpriced

BYTES_PER_TOKEN = 4
# The guesses for an answer without an expected output to go by, and for a judge's.
ANSWER_TOKENS = 250
VERDICT_TOKENS = 80
_FIRST_PAGE_ITEMS = 10
_LATER_PAGE_ITEMS = 1000
_NAMED_MAX = 20


class Survey:
    """What a plan's items come to, counted one by one. No I/O."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._run = plan, plan.run
        provider = plan.connections[plan.run.connection_id].provider
        self._is_agent = provider == PROVIDER_AGENT
        self._questions = Questions(plan.run, provider)
        self._judges = list(filter(is_judge, plan.run.evaluators))
        self._comparers = sum(map(is_comparer, plan.run.evaluators))
        self._items = self._chats = self._near_chats = self._with_expected = self._answer_bytes = 0
        self._filled = Counter[str]()
        self._offered: list[str] = []
        self._first: tuple[str, bytes] | None = None
        self._inputs_vary = self._questions_vary = False
        # By judge's name, and under "" for the outputs.
        self._calls, self._request_bytes = Counter[str](), Counter[str]()

    def add(self, row: Row) -> None:
        values, question = values_of(row), self._questions.content(row)
        has_expected = jsontext.is_given(row.expected)
        self._items += 1
        self._with_expected += has_expected
        self._chats += self._questions.is_preamble and bool(chats.chat_in(row.input))
        self._near_chats += "messages" in values and not chats.chat_in(row.input)
        self._filled.update(name for name in self._questions.variables if name in values)
        self._offered = self._offered or list(values)[:_NAMED_MAX]
        self._first = self._first or (row.input, question)
        self._inputs_vary |= row.input != self._first[0]
        self._questions_vary |= question != self._first[1]
        answer_bytes = (
            len(row.expected.encode()) if has_expected else ANSWER_TOKENS * BYTES_PER_TOKEN
        )
        self._answer_bytes += answer_bytes
        self._calls[""] += 1
        self._request_bytes[""] += len(question)
        row.output, row.context = '""', '"retrieved"' if self._is_agent else ""
        for judge in self._judges:
            if not why_skipped(judge, row, row.output):
                calls = 2 if is_pairwise(judge) else 1
                request_bytes = len(judging.request_to(judge, row).encode()) + calls * answer_bytes
                self._calls[judge.name] += calls
                self._request_bytes[judge.name] += calls * request_bytes

    @property
    def unfilled(self) -> list[str]:
        return [name for name in self._questions.variables if not self._filled[name]]

    @property
    def is_cleared(self) -> bool:
        """Whether no further item could show a problem."""
        return self._questions_vary and not any(self.problems())

    def problems(self) -> Iterator[Invalid]:
        run, questions = self._run, self._questions
        items = counted(item_count_of(run), "item")
        none = f"none of the {items}" if item_count_of(run) > 1 else "no item"
        if not self._items:
            tagged = f" with the tags {', '.join(run.tag)}" if run.tag else ""
            yield Invalid(
                f"version {run.dataset_version} of the dataset has no active items{tagged}"
            )
            return
        if self.unfilled:
            yield Invalid(
                f"{none} fills {braced(self.unfilled[:_NAMED_MAX])}; they offer"
                f" {braced(self._offered) or 'no variables, so run them without a prompt'}",
                reason="UNFILLED_VARIABLES",
            )
        elif questions.has_prompt and not (questions.variables or self._chats):
            yield Invalid(
                "the prompt has no variable such as {{input}},"
                " so every item would send the same text"
            )
        elif self._inputs_vary and not self._questions_vary:
            yield Invalid(f"with this prompt, all {items} would send the same text")
        if self._comparers and not self._with_expected:
            yield Invalid(
                f"{none} has an expected output to compare with",
                reason="NO_EXPECTED_OUTPUT",
            )
        if run.HasField("max_cost"):
            yield from map(cannot_keep_max_cost, unpriced(models_of(run), self._plan.connections))

    def _warnings(self) -> Iterator[str]:
        for name in self._questions.variables:
            if 0 < self._filled[name] < self._items:
                lacking = counted(self._items - self._filled[name], "item")
                yield f"{braced([name])} has no value in {lacking}, and stays as written there"
        if self._comparers and 0 < self._with_expected < self._items:
            lacking = counted(self._items - self._with_expected, "item")
            yield f"comparisons are skipped for {lacking} without an expected output"
        if self._near_chats and not (self._questions.has_prompt or self._is_agent):
            yield (
                f'the "messages" of {counted(self._near_chats, "item")} are sent as JSON text,'
                ' since a chat has no other keys than "tools" and "tool_choice"'
            )
        for text in near_variables(self._run.prompt.template + self._run.prompt.messages)[
            :_NAMED_MAX
        ]:
            yield f"{text} is not a variable, and stays as written"
        for judge in self._judges:
            if names := placeholders(judge):
                yield f'the judge "{judge.name}" gets no value for {braced(names[:_NAMED_MAX])}'
            if self._items and not self._calls[judge.name] and not judge.comparer:
                yield f'the judge "{judge.name}" skips every item, since none has a "context"'
        if not self._run.HasField("max_cost"):
            yield from unpriced(models_of(self._run), self._plan.connections)
        if self._is_agent:
            yield 'an agent\'s cost is not estimated, and counts only if it tells "metrics.cost"'

    def _cost(self, asker: api.Run | Evaluator) -> float | None:
        name = asker.name if isinstance(asker, Evaluator) else ""
        if not self._calls[name] or (self._is_agent and not name):
            return 0
        calls = self._calls[name]
        answer = VERDICT_TOKENS if name else self._answer_bytes // (calls * BYTES_PER_TOKEN) + 1
        tokens = Tokens(self._request_bytes[name] // (calls * BYTES_PER_TOKEN) + 1, answer)
        cost = cost_of(self._plan.connections[asker.connection_id], asker.model, tokens)
        return None if cost is None else cost * calls * self._run.repetitions

    def report(self) -> api.PreflightRunResponse:
        repetitions = self._run.repetitions
        costs = [self._cost(asker) for asker in models_of(self._run)]
        return api.PreflightRunResponse(
            problems=map(str, self.problems()),
            warnings=self._warnings(),
            dataset_version=self._run.dataset_version,
            item_count=self._items,
            variables=[
                api.Variable(name=name, filled_by=self._filled[name])
                for name in self._questions.variables
            ],
            unfilled_variables=self.unfilled,
            planned_calls=self._calls.total() * repetitions,
            skipped_comparisons=(self._items - self._with_expected) * self._comparers * repetitions,
            estimated_cost=None if None in costs else sum(filter(None, costs)),
        )


def cannot_keep_max_cost(why: str) -> Invalid:
    return Invalid(f'"maxCost" cannot be kept, since {why}', reason="NO_PRICE")


async def survey(peers: Peers, call: Call, plan: Plan, *, is_whole: bool) -> Survey:
    """Unless it is to be whole, it reads only as many items as it takes to rule out a problem."""
    result, limit, cursor = Survey(plan), _FIRST_PAGE_ITEMS, ""
    while plan.run.progress.total and (is_whole or not result.is_cleared):
        page = await list_items(peers, call, plan.run, limit, cursor)
        for item in page.items:
            result.add(row_for(item))
        if not page.next_cursor:
            break
        limit, cursor = _LATER_PAGE_ITEMS, page.next_cursor
    return result
