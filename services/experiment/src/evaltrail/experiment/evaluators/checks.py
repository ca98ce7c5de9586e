"""The evaluators that need no model. Outputs are JSON text. No I/O."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import re2

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.experiment.evaluators.numbers import last_number

_SHOWN_CHARACTERS_MAX = 200


class Score(NamedTuple):
    value: float
    reason: str | None = None


class Unscorable(Exception):
    """There is no score, which is not a score of zero."""

    def __init__(self, problem: str, reply: str | None = None) -> None:
        super().__init__(problem)
        self.reply = reply


def shown(value: object) -> str:
    text = str(value)
    return text if len(text) <= _SHOWN_CHARACTERS_MAX else f"{text[:_SHOWN_CHARACTERS_MAX]}…"


def text_of(value: str | msgspec.Raw) -> str:
    """A string without its quotes, and any other value as JSON without needless escapes."""
    value = jsontext.written(value)
    return jsontext.plain(jsontext.with_strings(value, str) if "\\" in value else value)


def _text(evaluator: Evaluator, text: str) -> str:
    return (text.casefold() if evaluator.ignore_case else text).strip()


def json_in(value: str) -> str | None:
    """The JSON that a string is, or holds in its only code fence. Any other value is itself."""
    text = jsontext.plain(value).strip()
    parts = text.split("```")
    fenced = re.sub(r"\A(json|\w+\n)", "", parts[1]).strip() if len(parts) == 3 else ""
    return next(filter(jsontext.is_valid, (text, fenced)), None)


def exact_match(evaluator: Evaluator, row: Row) -> Score:
    answer, expected = (_text(evaluator, text_of(each)) for each in (row.output, row.expected))
    if row.expected.lstrip().startswith('"'):
        return Score(answer == expected)
    return Score(
        jsontext.is_valid(answer) and jsontext.canonical(answer) == jsontext.canonical(expected)
    )


def contains(evaluator: Evaluator, row: Row) -> Score:
    if evaluator.value:
        wanted = [evaluator.value]
    elif row.expected.lstrip().startswith("["):
        wanted = [text_of(e) for e in msgspec.json.decode(row.expected, type=list[msgspec.Raw])]
    else:
        wanted = [text_of(row.expected)]
    if not wanted or not all(each.strip() for each in wanted):
        raise Unscorable("the text to look for is empty, and every output would hold it")
    answer = _text(evaluator, text_of(row.output))
    missing = [each for each in wanted if _text(evaluator, each) not in answer]
    return Score(0, f"it lacks {shown(jsontext.encode(missing)[1:-1])}") if missing else Score(1)


@lru_cache(maxsize=128)
def compiled(pattern: str, ignore_case: bool) -> Any:
    """RE2 takes time in proportion to the text, whatever the pattern."""
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Invalid(f'"pattern" is not a regular expression in RE2\'s syntax: {cause}') from None


def regex(evaluator: Evaluator, row: Row) -> Score:
    pattern = compiled(evaluator.pattern, evaluator.ignore_case)
    return Score(bool(pattern.search(text_of(row.output).strip())))


def numeric_tolerance(evaluator: Evaluator, row: Row) -> Score:
    expected, found = last_number(text_of(row.expected)), last_number(text_of(row.output))
    if expected is None:
        raise Unscorable("the expected output holds no number")
    if found is None:
        return Score(0, "the output holds no number")
    amount, share = (Decimal(repr(n)) for n in (evaluator.tolerance, evaluator.relative_tolerance))
    try:
        is_near = abs(found - expected) <= max(amount, share * abs(expected))
    except ArithmeticError:
        is_near = found == expected
    return Score(1) if is_near else Score(0, f"{shown(found)} is not {shown(expected)}")


def json_match(_evaluator: Evaluator, row: Row) -> Score:
    answer = json_in(row.output)
    if answer is None:
        return Score(0, "the output is not JSON")
    expected = json_in(row.expected) or row.expected.strip()
    return Score(jsontext.canonical(answer) == jsontext.canonical(expected))
