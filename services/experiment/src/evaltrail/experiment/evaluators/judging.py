"""What a judge is asked, and how its reply is read. No I/O."""

import contextlib
import json
import re
from collections.abc import Iterator
from itertools import islice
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
    """The objects with a score. What is quoted within one is not another."""
    end = 0
    for start in islice(_OBJECT_START.finditer(text), _OBJECTS_MAX):
        if start.start() >= end:
            with contextlib.suppress(ValueError, RecursionError):
                found, found_end = _decode_at(text, start.start())
                members = {key.lower(): value for key, value in found.items()}
                if "score" in members:
                    end = found_end
                    yield members


def _number(score: Any) -> float | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return float(score) if 0 <= float(score) <= 1 else None
    return None


def read_verdict(reply: str) -> Score:
    kept = reply[:NOTE_CHARACTERS_MAX]
    verdicts = list(_verdicts(reply.rpartition("</think>")[2][-NOTE_CHARACTERS_MAX:]))
    if not verdicts:
        raise Unscorable('the judge\'s reply holds no JSON with a "score"', kept)
    if len({_number(each["score"]) for each in verdicts}) > 1:
        raise Unscorable("the judge's reply holds scores that differ", kept)
    verdict = verdicts[-1]
    value = _number(verdict["score"])
    if value is None:
        given = shown(json.dumps(verdict["score"]))
        raise Unscorable(f"the judge's score is {given}, not a number from 0 to 1", kept)
    reason = verdict.get("reason") or verdict.get("reasoning") or ""
    text = reason if isinstance(reason, str) else json.dumps(reason, ensure_ascii=False)
    return Score(value, text.encode(errors="replace").decode() or None)  # Half a surrogate pair.
