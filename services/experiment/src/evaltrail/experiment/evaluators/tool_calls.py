"""Comparing tool calls, in the shapes that providers and people write them. No I/O."""

from collections import Counter
from typing import NamedTuple

import msgspec

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.experiment.evaluators.checks import Score, Unscorable, json_in, shown


class _Call(NamedTuple):
    name: str
    # Canonical JSON. None if they are not given.
    arguments: str | None

    def __str__(self) -> str:
        return f"{self.name}({self.arguments or ''})"


def _call(value: str) -> _Call | None:
    if value.startswith('"'):
        return _Call(jsontext.plain(value), None)
    members = jsontext.members(value)
    if "function" in members:
        members = jsontext.members(jsontext.written(members["function"]))
    if "name" in members:
        keys = [key for key in ("arguments", "args", "input", "parameters") if key in members]
        name, given = jsontext.plain(members["name"]), members[keys[0]] if keys else None
    elif len(members) == 1:
        ((name, given),) = members.items()
    else:
        return None
    if given is None:
        return _Call(name, None)
    text = jsontext.written(given)
    arguments = "{}" if text in ('""', "null") else json_in(text) or text
    return _Call(name, jsontext.canonical(arguments).decode())


def listed_calls(value: str) -> str | None:
    """A JSON array of the calls in the value, which may be a whole message or a single call."""
    text = json_in(value) or ""
    members = jsontext.members(text)
    for key in members.keys() & {"tool_calls", "toolCalls"}:
        text = jsontext.written(members[key])
    return f"[{text}]" if text.startswith("{") else text if text.startswith("[") else None


def _calls(value: str) -> list[_Call] | None:
    if not (listed := listed_calls(value)):
        return None
    calls = [
        _call(jsontext.written(e)) for e in msgspec.json.decode(listed, type=list[msgspec.Raw])
    ]
    return None if None in calls else [call for call in calls if call]


def tool_call_match(evaluator: Evaluator, row: Row) -> Score:
    """An expected call without arguments matches any."""
    expected = _calls(row.expected)
    if expected is None:
        raise Unscorable('the expected output is not like [{"name": "...", "arguments": {...}}]')
    calls = _calls(row.tool_calls or row.output) or []
    made = [_Call(call.name, call.arguments or "{}") for call in calls]
    if evaluator.in_order:
        pairs = zip(expected, made, strict=False)
        is_match = all(e.name == m.name and e.arguments in (None, m.arguments) for e, m in pairs)
    else:
        by_name = Counter(call.name for call in expected) == Counter(call.name for call in made)
        is_match = by_name and Counter(c for c in expected if c.arguments) <= Counter(made)
    if is_match and len(expected) == len(made):
        return Score(1)
    return Score(0, f"it called {shown(', '.join(map(str, made))) or 'no tool'}")
