"""Telling a node of a NATS cluster that lags from a log that has lost messages.

NATS answers a read from one node's copy, without asking the others. That node may be a leader that
has been replaced and does not know it, or one that has yet to apply what it has accepted.
"""

import time

from evaltrail.core.errors import Unavailable

# A leader that has lost its followers gives up within 20 seconds.
DOUBT_SECONDS = 30


class Lagging(Unavailable):
    """The node that answered lacks what is known to have been stored."""


class Doubts:
    def __init__(self, stream: str) -> None:
        self.is_replicated = False
        self._stream = stream
        self._since: dict[int, float] = {}

    def raise_unless_certain(self, sequence: int) -> None:
        """The stream seems to end before `sequence`. That is believed once it has lasted."""
        now = time.monotonic()
        if self.is_replicated and now - self._since.setdefault(sequence, now) < DOUBT_SECONDS:
            raise Lagging(f"NATS's copy of {self._stream} is not up to date; try again")

    def settle(self, sequence: int) -> None:
        """The stream is there, and has reached `sequence`."""
        if self._since:
            self._since = {each: at for each, at in self._since.items() if each > sequence}
