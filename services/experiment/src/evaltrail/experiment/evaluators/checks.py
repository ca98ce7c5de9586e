"""The evaluators that need no model. Outputs are JSON text. No I/O."""

import re
from collections import deque
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import re2

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid

_FENCED = re.compile(r"\A```\w*\n?(.*)```\Z", re.DOTALL)
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)])[-−][$€£]?)?
        (?: (?P<grouped>[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?)
          | (?<![\d,])(?P<comma>\d++,\d++)(?!,\d)
          | (?P<plain>(?:\d++(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?) )""",
    re.VERBOSE,
)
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


def _text(evaluator: Evaluator, text: str) -> str:
    return (text.casefold() if evaluator.ignore_case else text).strip()


def _valid(text: str) -> str | None:
    try:
        jsontext.check("output", text)
    except Invalid:
        return None
    return text or None


def json_in(value: str) -> str | None:
    """The JSON that a string holds, within a code fence or not. Any other value is itself."""
    return _valid(_FENCED.sub(r"\1", jsontext.plain(value).strip()).strip())


def exact_match(evaluator: Evaluator, row: Row) -> Score:
    answer, expected = (
        _text(evaluator, jsontext.plain(each)) for each in (row.output, row.expected)
    )
    if row.expected.lstrip().startswith('"'):
        return Score(answer == expected)
    return Score(
        bool(_valid(answer)) and jsontext.canonical(answer) == jsontext.canonical(expected)
    )


def contains(evaluator: Evaluator, row: Row) -> Score:
    if evaluator.value:
        wanted = [evaluator.value]
    elif row.expected.lstrip().startswith("["):
        wanted = [
            jsontext.plain(e) for e in msgspec.json.decode(row.expected, type=list[msgspec.Raw])
        ]
    else:
        wanted = [jsontext.plain(row.expected)]
    if not wanted or not all(each.strip() for each in wanted):
        raise Unscorable("the text to look for is empty, and every output would hold it")
    answer = _text(evaluator, jsontext.plain(row.output))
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
    return Score(bool(pattern.search(jsontext.plain(row.output).strip())))


def last_number(value: str) -> Decimal | None:
    """1,234 is over a thousand, and 1,5 is one and a half."""
    for found in deque(_NUMBER.finditer(jsontext.plain(value)), maxlen=1):
        digits = found["plain"] or (found["grouped"] or "").replace(",", "")
        number = Decimal(digits or found["comma"].replace(",", "."))
        return number.copy_negate() if found["sign"] else number
    return None


def numeric_tolerance(evaluator: Evaluator, row: Row) -> Score:
    expected, found = last_number(row.expected), last_number(row.output)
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
