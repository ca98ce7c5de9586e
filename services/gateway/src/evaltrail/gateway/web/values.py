"""Users' values, made ready to show. Templates escape them. No I/O."""

import difflib
import re
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

import msgspec

from evaltrail.core import jsontext

CELL_CHARACTERS_MAX = 280
_DIFF_WORDS_MAX = 1500
_LEAD_CHARACTERS = 120
_WORD = re.compile(r"\w+|\s+|.")
_PARSED_CHARACTERS_MAX = 1 << 20


class Message(NamedTuple):
    role: str
    text: str
    # Its tool calls, or whatever else it holds, as JSON.
    rest: str


def is_text(json: str) -> bool:
    return json.lstrip().startswith('"')


def pretty(json: str) -> str:
    if not json or is_text(json):
        return jsontext.plain(json)
    return msgspec.json.format(jsontext.with_strings(json, str), indent=2)


def _message(members: dict[str, msgspec.Raw], role: str) -> Message:
    content, text = jsontext.written(members.pop("content", "null")), ""
    if is_text(content):
        text = jsontext.plain(content)
    elif content != "null":
        members["content"] = msgspec.Raw(content)
    role = jsontext.plain(members.pop("role", role))
    return Message(role, text, pretty(jsontext.encode(members)) if members else "")


def chat_in(json: str) -> list[Message]:
    """Empty if it is not a chat, or a reply with tool calls."""
    if len(json) > _PARSED_CHARACTERS_MAX or is_text(json):
        return []
    others = jsontext.members(json)
    if others.keys() == {"content", "tool_calls"}:
        return [_message(others, "assistant")]
    try:
        listed = msgspec.json.decode(
            others.pop("messages", json), type=list[dict[str, msgspec.Raw]]
        )
    except msgspec.DecodeError:
        return []
    if not all("role" in each for each in listed):
        return []
    rest = [Message("with", "", pretty(jsontext.encode(others)))] if others and listed else []
    return [_message(each, "") for each in listed] + rest


def brief(json: str) -> str:
    """One line for a table. Of a chat, its last message says most."""
    said = [each.text for each in chat_in(json) if each.text]
    if said:
        text = said[-1]
    elif is_text(json) or len(json) > _PARSED_CHARACTERS_MAX:
        text = jsontext.plain(json)
    else:
        text = jsontext.with_strings(json, str)
    return text if len(text) <= CELL_CHARACTERS_MAX else f"{text[:CELL_CHARACTERS_MAX]}…"


def comparable(old: str, new: str) -> tuple[str, str]:
    """As texts to diff. Those of 42 and "42" must differ."""
    texts = pretty(old), pretty(new)
    return (old, new) if texts[0] == texts[1] and is_text(old) != is_text(new) else texts


def diff(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Pieces of text, each marked "same", "del" or "ins". Long ones are cut around a change."""
    start = len(commonprefix([old, new])) - _LEAD_CHARACTERS  # noqa: RUF071
    if start > _DIFF_WORDS_MAX // 2 and old != new:
        old, new = old[start:], new[start:]
        yield "same", "… "
    before, after = (_WORD.findall(text[: 20 * _DIFF_WORDS_MAX]) for text in (old, new))
    is_cut = any(
        sum(map(len, words[:_DIFF_WORDS_MAX])) < len(text)
        for words, text in ((before, old), (after, new))
    )
    before, after = before[:_DIFF_WORDS_MAX], after[:_DIFF_WORDS_MAX]
    for kind, i, j, k, m in _steps(before, after):
        if kind == "equal":
            yield "same", "".join(before[i:j])
        else:
            pieces = (("del", "".join(before[i:j])), ("ins", "".join(after[k:m])))
            yield from (piece for piece in pieces if piece[1])
    if is_cut:
        yield "same", " …"


def _steps(before: list[str], after: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    def words(pieces: list[str]) -> int:
        return sum(not piece.isspace() for piece in pieces)

    if before == after:
        return [("equal", 0, len(before), 0, len(after))]
    matcher = difflib.SequenceMatcher(None, before, after)
    shared = sum(words(before[i : i + size]) for i, _, size in matcher.get_matching_blocks())
    # With little in common, marking the odd shared word would only make both harder to read.
    if 2 * shared > min(words(before), words(after)):
        return matcher.get_opcodes()
    return [("replace", 0, len(before), 0, len(after))]


def editable(json: str) -> tuple[str, str]:
    """A form field's text, and how it must be read so that an edit keeps the value's type."""
    text = pretty(json)
    if not is_text(json):
        return text, "json" if json else "value"
    # A browser would change these characters.
    return (json, "json") if "\r" in text or "\0" in text else (text, "text")
