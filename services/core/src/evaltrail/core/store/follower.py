"""Applies whatever a crash or a lost commit left unapplied.

Commands apply their own events, so the follower looks only for gaps in the applied sequences, and
normally reads nothing from the journal but its head.
"""

from collections.abc import Sequence

from evaltrail.core.errors import Fatal
from evaltrail.core.log.doubts import Lagging
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity
from evaltrail.core.outages import SCHEMA_GONE
from evaltrail.core.store.database import Pool
from evaltrail.core.store.projector import Projector
from evaltrail.core.store.sql import SQL, Db
from evaltrail.core.telemetry import FOLLOWER_LAG, HALTED

_WINDOW_SEQUENCES = 500


class Follower:
    def __init__(
        self, journal: Journal, projector: Projector, pool: Pool, gated: Sequence[Pool]
    ) -> None:
        """The `gated` pools are those whose new connections wait for a step of this follower."""
        self._journal = journal
        self._projector = projector
        self._pool = pool
        self._gated = gated
        self._position: int | None = None
        self.halted: dict[Entity, str] = {}

    async def step(self) -> None:
        try:
            async with self._pool.acquire() as db:
                await self._reach_head(db)
        except SCHEMA_GONE:
            await self._expire(self._pool, *self._gated)
            raise
        except Lagging:  # If the journal has truly lost messages, new ones would hide that.
            await self._expire(*self._gated)
            raise

    async def _reach_head(self, db: Db) -> None:
        # The tables are read first, so that they cannot be ahead of the head for a good reason.
        ((position, newest, halted),) = await db.fetch(SQL["read_progress"])
        head = await self._journal.head(at_least=max(position, newest))
        if head < max(position, newest):
            raise Fatal(
                f"{self._journal.name} ends at {head}, but PostgreSQL has applied it up to"
                f" {max(position, newest)}. Restore NATS's data,"
                " or drop the schema to accept the loss"
            )
        self.halted = {Entity(kind, id_): damage for kind, id_, damage in halted}
        if self._position is None:
            for entity in list(self.halted):  # A new release, or a restored log, may mend it.
                await self._catch_up(db, entity)
        elif position < self._position:  # Another replica has made the schema again.
            await self._expire(*self._gated)

        while position < head:
            FOLLOWER_LAG.set(head - position)
            window_end = min(head, position + _WINDOW_SEQUENCES)
            gap = await db.fetchval(SQL["find_first_gap"], position, window_end)
            if gap:
                stored = await self._journal.get(gap)
                if stored is None:
                    raise Fatal(
                        f"message {gap} of {self._journal.name} is gone; restore NATS's data"
                    )
                if stored.entity not in self.halted:
                    await self._fill(db, stored.entity, gap)
            position = gap or window_end
            await db.execute(SQL["save_position"], position)
        self._position = position
        FOLLOWER_LAG.set(0)
        HALTED.set(len(self.halted))

    async def _fill(self, db: Db, entity: Entity, gap: int) -> None:
        await self._catch_up(db, entity)
        # A node that lags says that the entity has nothing more, and the gap would be passed over.
        if entity not in self.halted and await db.fetchval(SQL["read_sequence"], *entity) < gap:
            raise Lagging(f"NATS did not give message {gap} of {self._journal.name}; try again")

    async def _catch_up(self, db: Db, entity: Entity) -> None:
        if damage := await self._projector.catch_up(db, entity):
            self.halted[entity] = damage
        else:
            self.halted.pop(entity, None)

    @staticmethod
    async def _expire(*pools: Pool) -> None:
        for pool in pools:
            await pool.expire_connections()
