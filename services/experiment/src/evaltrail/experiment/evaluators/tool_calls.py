"""Comparing tool calls, in the shapes that providers and people write them. No I/O."""

from collections import Counter
from typing import NamedTuple

import msgspec

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext
from evaltrail.experiment.evaluators.checks import Score, Unscorable, json_in, shown

# Those of a call's name, and those of its arguments.
_KEYS = (("name", "tool"), ("arguments", "args", "input", "parameters"))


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
    for key in members.keys() & {"function", "custom"}:
        members = jsontext.members(jsontext.written(members[key]))
    names, arguments = ([members[key] for key in keys if key in members] for keys in _KEYS)
    if names:
        name, given = jsontext.plain(names[0]), arguments[0] if arguments else None
    elif len(members) == 1:
        ((name, given),) = members.items()
    else:
        return None
    if given is None:
        return _Call(name, None)
    text = jsontext.written(given)
    return _Call(
        name, jsontext.canonical("{}" if text in ('""', "null") else json_in(text) or text).decode()
    )


def _in_message(value: str) -> str | None:
    members = jsontext.members(value)
    found = [members[key] for key in ("tool_calls", "toolCalls") if key in members]
    return jsontext.written(found[0]) if found else None


def _calls(text: str, whose: str) -> list[_Call]:
    """From an array of calls, or a single one."""
    listed = {"{": f"[{text}]", "[": text}.get(text[:1], "[0]" if text != "null" else "[]")
    calls = [
        _call(jsontext.written(e)) for e in msgspec.json.decode(listed, type=list[msgspec.Raw])
    ]
    if None in calls:
        raise Unscorable(f'{whose} are not like [{{"name": "...", "arguments": {{...}}}}]')
    return [call for call in calls if call]


def tool_call_match(evaluator: Evaluator, row: Row) -> Score:
    """An expected call without arguments matches any. Text that describes a call is not one."""
    wanted = json_in(row.expected) or ""
    expected = _calls(_in_message(wanted) or wanted, "the expected calls")
    calls = _calls(row.tool_calls or _in_message(row.output) or "[]", "the calls that it made")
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
