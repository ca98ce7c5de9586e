"""Bounds on waiting for an entity and for a connection."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from evaltrail.api.v1.options_pb2 import ROLE_SERVICE
from evaltrail.core.capacity import REQUESTS_MAX, overloaded
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.database import Pool
from evaltrail.core.store.sql import Db

# Half of a process's writes, so that one entity that is stuck leaves room for the others.
QUEUED_WRITES_MAX = REQUESTS_MAX // 2
CONNECTION_WAIT_SECONDS_MAX = 20


class Queues:
    def __init__(self) -> None:
        self._lengths = Counter[Entity]()

    @contextmanager
    def place(self, call: Call, entity: Entity) -> Iterator[None]:
        if self._lengths[entity] >= QUEUED_WRITES_MAX and call.caller.role != ROLE_SERVICE:
            raise overloaded("entity_queue", f"other writes to this {entity.kind}")
        self._lengths[entity] += 1
        try:
            yield
        finally:
            self._lengths[entity] -= 1
            if not self._lengths[entity]:
                del self._lengths[entity]


@asynccontextmanager
async def connection(pool: Pool) -> AsyncIterator[Db]:
    try:
        async with asyncio.timeout(CONNECTION_WAIT_SECONDS_MAX):
            db = await pool.acquire()
    except TimeoutError:
        raise overloaded("connections", "other queries, or its database is slow") from None
    try:
        yield db
    finally:
        await pool.release(db)
