"""A service's log and tables, behind the few calls that its RPCs need."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import islice
from typing import Any, Self, cast

from asyncpg import Record
from cachetools import LRUCache
from nats.aio.client import Client

from evaltrail.core.log.content import Content, Records
from evaltrail.core.log.erasures import Erasures
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity
from evaltrail.core.poller import Poller
from evaltrail.core.rpc.calls import Call
from evaltrail.core.settings import Settings
from evaltrail.core.store.commands import Command, CommandLoop, R, Turn
from evaltrail.core.store.database import create_pool
from evaltrail.core.store.follower import Follower
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.projector import Projector, halted
from evaltrail.core.store.shared_appends import Check, SharedAppends
from evaltrail.core.store.sql import SQL, Db, migrate
from evaltrail.core.store.waiting import Queues, connection
from evaltrail.events.v1.envelope_pb2 import Entry

POOL_SIZE = 6
# So that PostgreSQL stores one entity's rows while another's are decoded.
REBUILDS_AT_ONCE = 2
FOLLOW_INTERVAL_SECONDS = 0.25
_REMEMBERED_ENTITIES_MAX = 64


class Store:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        service: str,
        projections: Iterable[Projection],
        migrations: Sequence[str] = (),
    ) -> None:
        """`migrations` names the packages that have a migrations folder."""

        async def run_migrations(db: Db) -> None:
            await migrate(db, service, [str(__package__), *migrations])

        async def wait_for_follower(_db: Db) -> None:
            # A new connection may lead to a database that has lost commits, or all its tables.
            await self.following.refresh()

        self._replicas = settings.nats_replicas
        self.journal = Journal(client, service)
        self.content = Content(client, service)
        self._projector = Projector(service, self.journal, self.content, projections)
        # Reads have their own pool, so that writers waiting on locks cannot starve them.
        self._readers = create_pool(settings, service, POOL_SIZE, wait_for_follower)
        self._writers = create_pool(settings, service, POOL_SIZE, wait_for_follower)
        # Lists have optional filters, and only a plan for the values given can drop the others.
        self._searchers = create_pool(
            settings, service, POOL_SIZE, wait_for_follower, plans="force_custom_plan"
        )
        gated = (self._readers, self._writers, self._searchers)
        own = create_pool(settings, service, 1, run_migrations)
        self._pools = (*gated, own)
        self._follower = Follower(self.journal, self._projector, own, gated)
        self.following = Poller("the tables", self._follower.step, FOLLOW_INTERVAL_SECONDS)
        self._commands = CommandLoop(self._writers, self.journal, self.content, self._projector)
        self._shared = SharedAppends(self._commands)
        self._queues = Queues()
        self._erasures = LRUCache[Entity, Erasures](_REMEMBERED_ENTITIES_MAX)

    async def open(self) -> Self:
        """Nothing works until `following` runs."""
        await self.journal.create(self._replicas)
        await self.content.create(self._replicas)
        await asyncio.gather(*self._pools)
        return self

    def close(self) -> None:
        for pool in self._pools:
            pool.terminate()

    def reading(self) -> AbstractAsyncContextManager[Db]:
        return connection(self._readers)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Db]:
        """For several reads that must agree with each other."""
        async with self.reading() as db, db.transaction(isolation="repeatable_read", readonly=True):
            yield db

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Db]:
        """A transaction on tables that are no projection, and whose loss does no lasting harm."""
        async with connection(self._writers) as db, db.transaction():
            yield db

    async def fetch(self, query: str, *values: Any) -> list[Record]:
        async with connection(self._readers) as db:
            return await db.fetch(query, *values)

    async def search(self, query: str, *values: Any) -> list[Record]:
        """As `fetch`, for a query with optional filters."""
        async with connection(self._searchers) as db:
            return await db.fetch(query, *values)

    def require_whole(self, kind: str, id_: str | None) -> None:
        """Refuse to read from a halted entity. With no id, any halted one of the kind counts."""
        for entity, damage in self._follower.halted.items():
            if entity.kind == kind and id_ in (None, entity.id):
                raise halted(entity, damage)

    async def erased_revision(self, entity: Entity) -> int:
        """It rises with each erasure, which is the one thing that changes an entity's past."""
        async with self.reading() as db:
            return await db.fetchval(SQL["read_erased_revision"], *entity) or 0

    async def erasures(self, entity: Entity) -> Erasures:
        """For readers of its past. Finding them walks its whole journal, so they are kept."""
        known = self._erasures.get(entity)
        if known is None or known.revision != await self.erased_revision(entity):
            known = await Erasures(self.journal, self.content, entity).read()
            self._erasures[entity] = known
        return known

    async def first_response(self, call: Call, _type: type[R]) -> R | None:
        """For an RPC whose checks before its command could refuse a repeat, such as a deletion."""
        if call.idempotency is None:
            return None
        async with self.reading() as db:
            return cast(R | None, await call.idempotency.first_response(db, self.content))

    async def execute(self, call: Call, entity: Entity, command: Command[R]) -> R:
        """The command may run more than once, so it must have no effect but through its turn."""
        with self._queues.place(call, entity):
            return await self._commands.execute(entity, command, call.idempotency)

    async def append(
        self,
        call: Call,
        entity: Entity,
        entry: Entry,
        records: list[bytes],
        response: R,
        check: Check | None = None,
    ) -> R:
        """Record an event that does not depend on the entity's state."""
        if call.idempotency is None:
            with self._queues.place(call, entity):
                await self._shared.append(entity, entry, records, check)
            return response

        async def command(turn: Turn) -> R:
            if check:
                await check(turn.db)
            await turn.record(entry, records=Records(records))
            return response

        return await self.execute(call, entity, command)

    async def rebuild(self) -> AsyncIterator[tuple[int, int, str | None]]:
        """Yields the entities done, their total, and why the last one failed if it did."""
        entities = await self.journal.entities()
        waiting, under_way = iter(entities), set[asyncio.Task[str | None]]()
        try:
            for done in range(1, len(entities) + 1):
                for entity in islice(waiting, REBUILDS_AT_ONCE - len(under_way)):
                    under_way.add(asyncio.create_task(self._rebuild(entity)))
                (ended, *_), _ = await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
                under_way.remove(ended)
                yield done, len(entities), ended.result()
        finally:
            for task in under_way:
                task.cancel()
        await self.following.refresh()

    async def _rebuild(self, entity: Entity) -> str | None:
        async with self._commands.queue_for(entity), self._writers.acquire() as db:
            damage = await self._projector.rebuild(db, entity)
        return damage and f"{entity.kind} {entity.id}: {damage}"
