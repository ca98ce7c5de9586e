"""Seeded random samples of a version's items."""

import contextlib
from array import array
from collections.abc import Hashable, Sequence

from asyncpg import Record
from cachetools import LRUCache

from evaltrail.api.v1.dataset_pb2 import Sample
from evaltrail.core.log.streams import Entity
from evaltrail.core.scanning import Fetch, budgeted
from evaltrail.core.store.store import Store
from evaltrail.dataset.items.reading import resolve_version
from evaltrail.dataset.projection import DATASET
from evaltrail.dataset.sql import SQL

_REMEMBERED_POSITIONS_MAX = 5_000_000

# The dataset, version, status and tags of a list.
Scope = tuple[str, int, int, list[str] | None]


class Samples:
    """Remembered, since drawing reads the whole version, and a run asks page after page."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._drawn = LRUCache[Hashable, Sequence[int]](
            _REMEMBERED_POSITIONS_MAX, lambda positions: len(positions) + 100
        )

    async def reader(self, scope: Scope, sample: Sample, *, shuffle: bool) -> Fetch:
        """It gives each item its rank in the sample as its position."""
        dataset_id, version, status, tags = scope
        erased = await self._store.erased_revision(Entity(DATASET.kind, dataset_id))
        key = (
            dataset_id,
            erased,
            version,
            status,
            *(tags or ()),
            sample.seed,
            sample.size,
            shuffle,
        )
        positions = self._drawn.get(key)
        if positions is None:
            async with self._store.reading() as db:
                # A cursor could name a version that is yet to be made, and so could still change.
                await resolve_version(db, dataset_id, str(version))
                drawn = await db.fetchval(SQL["sample_positions"], *scope, sample.seed, sample.size)
            positions = array("q", drawn if shuffle else sorted(drawn))
            with contextlib.suppress(ValueError):  # It is larger than the whole cache.
                self._drawn[key] = positions

        async def fetch(rank: int, limit: int) -> list[Record]:
            wanted = list(positions[rank : rank + limit])
            return await self._store.fetch(
                budgeted(SQL["pick_items"]), dataset_id, version, wanted, rank
            )

        return fetch
