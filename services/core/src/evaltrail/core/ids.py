"""Ids."""

import re
import secrets
from hashlib import sha256


def new_id(prefix: str, seed: bytes | None = None) -> str:
    """All ids with one prefix have one length, so an id joined to other text is unambiguous."""
    return f"{prefix}_{(seed or secrets.token_bytes(10))[:10].hex()}"


class IdSeries:
    """Ids for the records of one request. They are cheap, and sit together in an index."""

    def __init__(self) -> None:
        self._stem = secrets.token_hex(8)

    def __getitem__(self, number: int) -> str:
        return f"{self._stem}-{number:06}"


def derived_trace(*names: str) -> tuple[str, str]:
    """A trace id and a span id that are always the same for these names."""
    digest = sha256(" ".join(names).encode()).hexdigest()
    return digest[:32], digest[32:48]


def trace_id_of(text: str) -> str:
    """As OTLP's is shown, if it is one in another spelling such as a UUID's."""
    digits = text.replace("-", "").lower()
    return digits if re.fullmatch("[0-9a-f]{32}", digits) else text
