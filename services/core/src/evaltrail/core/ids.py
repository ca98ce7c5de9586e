"""Fresh ids."""

import secrets


def new_id(prefix: str, seed: bytes | None = None) -> str:
    """All ids with one prefix have one length, so an id joined to other text is unambiguous."""
    return f"{prefix}_{(seed or secrets.token_bytes(10))[:10].hex()}"


class IdSeries:
    """Ids for the records of one request. They are cheap, and sit together in an index."""

    def __init__(self) -> None:
        self._stem = secrets.token_hex(8)

    def __getitem__(self, number: int) -> str:
        return f"{self._stem}-{number:06}"
