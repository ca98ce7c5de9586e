"""Keeping a connection's secrets out of what is stored. No I/O."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from evaltrail.api.v1.connection_pb2 import ConnectionSecrets
from evaltrail.core import jsontext

_QUOTED_CHARACTERS_MAX = 500
_SECRET_CHARACTERS_MIN = 6
_SECRET_HEADER = re.compile(r"auth|cookie|key|password|secret|token", re.IGNORECASE)


def _words(values: Iterable[str]) -> list[str]:
    words = {word for value in values for word in value.split()} - {"Bearer"}
    words |= {spelling for w in words for spelling in (quote(w, safe=""), jsontext.encode(w)[1:-1])}
    return sorted((w for w in words if len(w) >= _SECRET_CHARACTERS_MIN), key=len, reverse=True)


def _without(words: list[str], text: str) -> str:
    for word in words:
        text = text.replace(word, "[secret]")
    return text


class Redaction:
    def __init__(self, secrets: ConnectionSecrets) -> None:
        self._all = _words([secrets.api_key, *secrets.headers.values()])
        # Changing an output changes its score, so a plain word such as "ollama" is left in one.
        likely = [v for k, v in secrets.headers.items() if _SECRET_HEADER.search(k) or len(v) >= 20]
        self._unmistakable = [
            word
            for word in _words([secrets.api_key, *likely])
            if len(word) >= (16 if word.isalpha() else 8)
        ]

    def quote(self, said: bytes | str) -> str:
        """For an error. Providers repeat a refused key in theirs."""
        text = said if isinstance(said, str) else said.decode(errors="replace")
        if jsontext.is_valid(text):  # Escapes could hide a secret.
            text = jsontext.with_strings(text, lambda each: _without(self._all, each))
        return _without(self._all, text).strip()[:_QUOTED_CHARACTERS_MAX]

    def is_in(self, text: str) -> bool:
        return any(word in text for word in self._unmistakable)

    def clean(self, json: str) -> str:
        """For an output. An agent may repeat the headers that it got."""
        if not (json and self._unmistakable):
            return json
        unescaped = jsontext.canonical(json).decode()
        if any(jsontext.encode(word)[1:-1] in unescaped for word in self._unmistakable):
            return jsontext.with_strings(json, lambda each: _without(self._unmistakable, each))
        return json
