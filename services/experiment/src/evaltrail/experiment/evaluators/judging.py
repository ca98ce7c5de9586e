"""What a judge is asked, and how its reply is read. No I/O."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.core.limits import NOTE_CHARACTERS_MAX
from evaltrail.experiment.evaluators.checks import Score, Unscorable, shown
from evaltrail.experiment.evaluators.domain import is_pairwise
from evaltrail.experiment.prompts import templates

_FORM = 'Reply with JSON alone, in the form {"reason": "<a sentence or two>", "score": <number>}. '
_SCALE = "The score is from 0 to 1."
_PAIRWISE_SCALE = (
    "The score is 1 if answer A is better, 0 if answer B is better, and 0.5 for a tie."
)
_OBJECT_START = re.compile(r'\{\s*"')
_SCORE_IN_WORDS = re.compile(r"\bscore\W{0,4}[:=]\W{0,4}?(\d*\.?\d+)", re.IGNORECASE)
_OBJECTS_MAX = 200
_decode_at = json.JSONDecoder(strict=False).raw_decode


def context_of(row: Row) -> str:
    """What the agent retrieved, else what the item brought. Empty if there is none."""
    brought = (jsontext.members(each).get("context") for each in (row.input, row.metadata))
    found = (jsontext.written(each) for each in (row.context, *brought) if each)
    return next((each for each in found if each not in ("null", '""', "[]")), "")


def request_to(judge: Evaluator, row: Row, answers: tuple[str, str] | None = None) -> str:
    """A pairwise judge gets the two `answers`."""
    values = {} if judge.comparer else templates.metadata_values(row.metadata)
    values["input"] = row.input
    if answers:
        values["output_a"], values["output_b"] = answers
    else:
        values["output"] = row.output
    if judge.comparer:
        values["expected_output"] = row.expected
    else:
        values["tool_calls"] = row.tool_calls or jsontext.members(row.output).get(
            "tool_calls", "[]"
        )
        if context := context_of(row):
            values["context"] = context
    scale = _PAIRWISE_SCALE if is_pairwise(judge) else _SCALE
    return f"{templates.render(judge.prompt, values)}\n\n{_FORM}{scale}"


def _verdicts(text: str) -> Iterator[dict[str, Any]]:
    """Everything that gives a score. What an object holds, such as a quoted answer, does not."""
    end = 0
    for _ in range(_OBJECTS_MAX):
        start = _OBJECT_START.search(text, end)
        words = text[end : start.start() if start else None]
        yield from ({"score": said, "in words": True} for said in _SCORE_IN_WORDS.findall(words))
        if not start:
            return
        found, end = _decode_at(text, start.start())
        while len(found) == 1 and isinstance(inner := next(iter(found.values())), dict):
            found = inner  # As in {"result": {...}}.
        members = {key.lower(): value for key, value in found.items()}
        if "score" in members:
            yield members
    raise ValueError("too many objects")


def _number(score: Any) -> float | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return float(score) if 0 <= float(score) <= 1 else None
    return None


def read_verdict(reply: str) -> Score:
    kept = reply[:NOTE_CHARACTERS_MAX]
    answer = reply.rpartition("</think>")[2]
    if "<think>" in answer:
        raise Unscorable("the judge's reply ends before its thinking does", kept)
    try:
        scores = list(_verdicts(answer))
    except (ValueError, RecursionError):
        raise Unscorable("the judge's reply holds JSON that is not valid", kept) from None
    verdict = next((each for each in scores if "in words" not in each), None)
    if verdict is None:
        raise Unscorable('the judge\'s reply holds no JSON with a "score"', kept)
    if len({_number(each["score"]) for each in scores}) > 1:
        raise Unscorable("the judge's reply holds scores that differ", kept)
    value = _number(verdict["score"])
    if value is None:
        given = shown(json.dumps(verdict["score"]))
        raise Unscorable(f"the judge's score is {given}, not a number from 0 to 1", kept)
    reason = verdict.get("reason") or verdict.get("reasoning") or ""
    text = reason if isinstance(reason, str) else json.dumps(reason, ensure_ascii=False)
    return Score(value, text.encode(errors="replace").decode() or None)  # Half a surrogate pair.
