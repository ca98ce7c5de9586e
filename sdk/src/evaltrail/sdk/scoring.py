"""Calling users' tasks and scorers, whatever their shape."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

from evaltrail.sdk.types import Row, ScoreDetail

TASK_ARGUMENTS = ("input", "metadata")
SCORER_ARGUMENTS = ("output", "expected", "input", "metadata")
_OTHER_NAMES = {"expected_output": "expected"}

Call = Callable[[Mapping[str, Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Score:
    """What a scorer returns to give a reason. A score of None skips the row."""

    score: float | bool | None
    reason: str | None = None


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode()


def name_of(function: object) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    name = getattr(function, "__name__", type(function).__name__)
    return "score" if name == "<lambda>" else name


def _binding(
    function: Callable[..., Any], offered: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """What goes by position, and by keyword. Parameters with other names take the rest in order."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions do not say.
        return [offered[0]], {}
    named = {
        p.name: meaning
        for p in parameters
        if (meaning := _OTHER_NAMES.get(p.name, p.name)) in offered
    }
    rest = [name for name in offered if name not in named.values() and name != "metadata"]
    positional, keywords = list[str](), dict[str, str]()
    for each in parameters:
        is_required = each.default is each.empty
        if each.kind is each.VAR_KEYWORD:
            keywords |= {name: name for name in rest}
        elif each.kind is each.VAR_POSITIONAL:
            positional += [rest.pop(0)] if offered[0] in rest else []
        elif each.name in named or (rest and (is_required or each is parameters[0])):
            meaning = named.get(each.name) or rest.pop(0)
            if each.kind is each.POSITIONAL_ONLY or (
                is_required and each.kind is not each.KEYWORD_ONLY
            ):
                positional.append(meaning)
            else:
                keywords[each.name] = meaning
        elif is_required:
            given = ", ".join(offered)
            raise TypeError(f'{name_of(function)} needs "{each.name}", but gets only {given}')
    return positional, keywords


def bind(function: Callable[..., Any], offered: Sequence[str], threads: Executor) -> Call:
    """A function that blocks is run in one of the threads."""
    positional, keywords = _binding(function, offered)
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    async def call(values: Mapping[str, Any]) -> Any:
        work = partial(
            function,
            *(values[n] for n in positional),
            **{k: values[n] for k, n in keywords.items()},
        )
        try:
            if is_async:
                return await work()
            in_context = partial(contextvars.copy_context().run, _guarded, work)
            result = await asyncio.get_running_loop().run_in_executor(threads, in_context)
            return await result if inspect.isawaitable(result) else result
        except (SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # These would end the event loop, or lose the row.
            raise RuntimeError(f"the function raised {error!r}") from error

    return call


def _guarded(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except StopIteration as error:  # A future cannot carry it, and would never end.
        raise RuntimeError("the function raised StopIteration") from error


def _instance(scorer: Any) -> Any:
    """Autoevals scorers are often given as classes."""
    return scorer() if inspect.isclass(scorer) else scorer


class Scorers:
    def __init__(self, scorers: Sequence[Any] | Mapping[str, Any], threads: Executor) -> None:
        named: list[tuple[str, Any]] = (
            list(scorers.items())
            if isinstance(scorers, Mapping)
            else [(name_of(s), s) for s in scorers]
        )
        self._calls = {
            name: bind(_instance(each), SCORER_ARGUMENTS, threads) for name, each in named
        }
        if len(self._calls) < len(named):
            raise ValueError("two scorers have one name; pass them as a dict of name to scorer")

    @property
    def names(self) -> list[str]:
        return list(self._calls)

    async def score(self, row: Row, values: Mapping[str, Any]) -> None:
        """A scorer's failure is recorded as its error, never as a zero."""
        scores, details = dict[str, float](), dict[str, ScoreDetail]()
        for name, call in self._calls.items():
            try:
                value, reason = _read(await call(values))
            except Exception as error:
                details[name] = {"error": describe(error)}
                continue
            if value is not None:
                scores[name] = value
            if reason:
                details[name] = {"reason": str(reason)}
        row["scores"] = scores
        if details:
            row["scoreDetails"] = details


def _read(result: Any) -> tuple[float | None, object]:
    reason = None
    if isinstance(result, Mapping):
        result, reason = result["score"], result.get("reason")
    elif hasattr(result, "score"):
        if error := getattr(result, "error", None):
            raise RuntimeError(error)
        notes = getattr(result, "metadata", None) or {}
        result, reason = result.score, getattr(result, "reason", None) or notes.get("rationale")
    if result is None:
        return None, reason
    if isinstance(result, str) or not 0 <= float(result) <= 1:
        raise ValueError(f"a score is from 0 to 1, not {result!r:.100}")
    return float(result), reason
