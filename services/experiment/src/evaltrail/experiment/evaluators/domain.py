"""What makes an evaluator valid, and when two are the same. No I/O."""

import math
from hashlib import sha256
from typing import Any, Final

from evaltrail.api.v1 import evaluator_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name, check_size
from evaltrail.core.rpc.declarations import spelled
from evaltrail.experiment.evaluators import managed
from evaltrail.experiment.evaluators.checks import compiled
from evaltrail.experiment.evaluators.live_rules import complete_rule
from evaltrail.experiment.models.dialects import check_parameters
from evaltrail.experiment.prompts.templates import braced, is_metadata, variables_in

# A pairwise judge's score for two outputs that are equally good.
TIE = 0.5
_OF_A_SAVED_ONE: Final = ("id", "version", "created_at", "project_id")
_OF_ALL = {"name", "type", "lower_is_better", "comparer", "live"}
_OF_JUDGES = {"connection_id", "model", "parameters", "prompt"}
_OF_CHECKS: dict[int, set[str]] = {
    api.EVALUATOR_TYPE_EXACT_MATCH: {"ignore_case"},
    api.EVALUATOR_TYPE_CONTAINS: {"value", "ignore_case"},
    api.EVALUATOR_TYPE_REGEX: {"pattern", "ignore_case"},
    api.EVALUATOR_TYPE_NUMERIC_TOLERANCE: {"tolerance", "relative_tolerance"},
    api.EVALUATOR_TYPE_JSON_MATCH: set(),
    api.EVALUATOR_TYPE_JSON_SCHEMA: {"schema"},
    api.EVALUATOR_TYPE_TOOL_CALL_MATCH: {"in_order"},
}
_REQUIRED = {"connection_id", "model", "prompt", "pattern", "schema"}


def is_judge(evaluator: api.Evaluator) -> bool:
    return evaluator.type not in _OF_CHECKS


def is_pairwise(evaluator: api.Evaluator) -> bool:
    return evaluator.type == api.EVALUATOR_TYPE_PAIRWISE_JUDGE


def is_comparer(evaluator: api.Evaluator) -> bool:
    """Whether it needs the expected output."""
    if is_judge(evaluator):
        return evaluator.comparer
    return not (evaluator.value or evaluator.pattern or evaluator.schema)


def placeholders(evaluator: api.Evaluator) -> list[str]:
    """The variables of a judge's prompt that never get a value."""
    given = {"input", *_answers(evaluator), *(["expected_output"] if evaluator.comparer else [])}
    gets_more = not evaluator.comparer
    return [
        name
        for name in variables_in(evaluator.prompt)
        if name not in given and not (gets_more and (name == "context" or is_metadata(name)))
    ]


def _answers(judge: api.Evaluator) -> list[str]:
    if is_pairwise(judge):
        return ["output_a", "output_b"]
    return ["output"] if judge.comparer else ["output", "tool_calls"]


def _says_something(field: Any, value: Any) -> bool:
    if field.name in ("parameters", "schema"):
        return jsontext.is_given(value)
    return field.name not in _OF_A_SAVED_ONE and (bool(value) or field.name in _OF_ALL)


def checked(given: api.Evaluator) -> api.Evaluator:
    """With its defaults filled in, and without the fields that say nothing."""
    check_size("the evaluator", given.ByteSize())
    if not given.type or given.type not in api.EvaluatorType.values():
        known = (spelled(api.EvaluatorType, each) for each in api.EvaluatorType.values()[1:])
        raise Invalid(f'an evaluator\'s "type" must be one of {", ".join(known)}')
    kind = spelled(api.EvaluatorType, given.type)
    fields = {f.name: value for f, value in given.ListFields() if _says_something(f, value)}
    fields.setdefault("name", kind)
    if given.type in managed.PROMPTS:
        fields.setdefault("prompt", managed.PROMPTS[given.type])
    if given.type == api.EVALUATOR_TYPE_TOXICITY:
        fields.setdefault("lower_is_better", True)
    own = _OF_CHECKS.get(given.type, _OF_JUDGES)
    for problem, names in (
        ("has no use for", fields.keys() - own - _OF_ALL),
        ("needs", (own & _REQUIRED) - fields.keys()),
    ):
        if names:
            field = given.DESCRIPTOR.fields_by_name[min(names)].json_name
            raise Invalid(f'an evaluator of the type {kind} {problem} "{field}"')
    evaluator = api.Evaluator(**fields)
    check_name("name", evaluator.name)
    (_check_judge if is_judge(evaluator) else _check_check)(evaluator)
    if evaluator.HasField("live"):
        if is_comparer(evaluator) or is_pairwise(evaluator):
            raise Invalid('live traffic has nothing to compare with, so this cannot have "live"')
        complete_rule(evaluator.live)
    return evaluator


def _check_judge(judge: api.Evaluator) -> None:
    check_name("connectionId", judge.connection_id)
    check_parameters(judge.parameters)
    variables = variables_in(judge.prompt)
    if not judge.HasField("comparer"):
        judge.comparer = "expected_output" in variables
    answers = _answers(judge)
    if not (all if is_pairwise(judge) else any)(name in variables for name in answers):
        needed = braced(answers if is_pairwise(judge) else answers[:1])
        raise Invalid(f"the judge's prompt lacks {needed}, so it would not see what it scores")


def _check_check(evaluator: api.Evaluator) -> None:
    if evaluator.HasField("comparer") and evaluator.comparer != is_comparer(evaluator):
        raise Invalid('"comparer" can be chosen only for a judge')
    evaluator.ClearField("comparer")
    if evaluator.pattern:
        compiled(evaluator.pattern, evaluator.ignore_case)
    if not all(
        0 <= each < math.inf for each in (evaluator.tolerance, evaluator.relative_tolerance)
    ):
        raise Invalid("a tolerance must be a number of at least 0")


def updated(old: api.Evaluator, given: api.Evaluator) -> api.Evaluator:
    if given.type not in (api.EVALUATOR_TYPE_UNSPECIFIED, old.type):
        raise Invalid('an evaluator\'s "type" cannot change; make a new one')
    new = api.Evaluator()
    new.CopyFrom(old)
    if old.comparer == ("expected_output" in variables_in(old.prompt)):
        new.ClearField("comparer")  # It follows the new prompt as it did the old.
    if given.live.HasField("tags"):
        new.live.ClearField("tags")  # Merging would add to them.
    new.MergeFrom(given)
    return checked(new)


def method_of(evaluator: api.Evaluator) -> bytes:
    """The same for evaluators whose scores can be compared."""
    aside = {*_OF_A_SAVED_ONE, "name", "connection_id", "lower_is_better", "live"}
    fields = {f.name: value for f, value in evaluator.ListFields() if f.name not in aside}
    for name in fields.keys() & {"parameters", "schema"}:
        fields[name] = jsontext.canonical(fields[name]).decode()
    return sha256(api.Evaluator(**fields).SerializeToString(deterministic=True)).digest()
