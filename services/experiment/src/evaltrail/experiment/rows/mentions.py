"""Which events name which rows, so that telling one event need not read all those before it."""

from array import array
from collections.abc import AsyncIterable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from evaltrail.core.audit.past import Step

_EVENT_ID_BYTES = 100


def _none() -> NDArray[np.int64]:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Mentions:
    """Two ids with one hash only make an event be read in vain."""

    event_ids: tuple[str, ...] = ()
    last_time: datetime | None = None
    # The hashes of rows' ids, sorted, and for each its event's place in `event_ids`.
    hashes: NDArray[np.int64] = field(default_factory=_none)
    places: NDArray[np.int64] = field(default_factory=_none)

    @property
    def last_id(self) -> str:
        return self.event_ids[-1] if self.event_ids else ""

    @property
    def bytes(self) -> int:
        return self.hashes.nbytes + self.places.nbytes + len(self.event_ids) * _EVENT_ID_BYTES

    async def extended(self, later: AsyncIterable[tuple[Step, list[str]]]) -> "Mentions":
        """By events, oldest first, each with the ids of its rows."""
        event_ids, last_time = list(self.event_ids), self.last_time
        hashes, places = array("q"), array("q")
        async for step, row_ids in later:
            hashes.extend(map(hash, row_ids))
            places.extend([len(event_ids)] * len(row_ids))
            event_ids.append(step.id)
            last_time = step.time
        every = np.concatenate([self.hashes, hashes])
        order = np.argsort(every, kind="stable")
        sorted_places = np.concatenate([self.places, places])[order]
        return Mentions(tuple(event_ids), last_time, every[order], sorted_places)

    def events_naming(self, row_ids: Iterable[str]) -> list[str]:
        """Oldest first."""
        wanted = np.fromiter(map(hash, row_ids), np.int64)
        starts, ends = (np.searchsorted(self.hashes, wanted, side) for side in ("left", "right"))
        found = np.concatenate([self.places[s:e] for s, e in zip(starts, ends, strict=True)])
        return [self.event_ids[place] for place in np.unique(found)]
