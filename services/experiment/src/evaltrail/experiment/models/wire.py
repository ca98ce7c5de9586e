"""What every provider's wire format is translated from and to."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.core import jsontext

# The members of a request's JSON.
Members = Mapping[str, Any]
Count = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
# After one of these, whatever text there is is no answer.
_UNUSABLE = ("error", "pause_turn", "schema_enforcement_failed")


class Tokens(NamedTuple):
    # It includes the two kinds of cached ones.
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


class Reply(NamedTuple):
    row: Row
    tokens: Tokens | None = None
    # As the provider names it, which may be more exact than the name that was asked for.
    model: str | None = None


class Dialect(NamedTuple):
    url: str
    headers: Mapping[str, str]
    # The whole request, from the model's name, the run's parameters and a question.
    write: Callable[[str, Members, Members], Members]
    read: Callable[[bytes], Reply]
    # What a reply should have been, for an error.
    expects: str


def bearer(api_key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {api_key}"} if api_key else {}


def failed(problem: str) -> Row:
    return Row(error=jsontext.encode(problem))


def chat_row(text: str | None, tool_calls: list[Any] | None, cut_off_by: str | None) -> Row:
    if cut_off_by in _UNUSABLE:
        return failed(f'the model stopped for "{cut_off_by}"')
    if tool_calls:
        return Row(output=jsontext.encode({"content": text or None, "tool_calls": tool_calls}))
    if not text and cut_off_by:
        return failed(f'the model gave no text, and stopped for "{cut_off_by}"')
    return Row(output=jsontext.encode(text or ""))
