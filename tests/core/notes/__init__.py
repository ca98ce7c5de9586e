"""The smallest service that the core can carry: books of notes."""

import asyncio

from google.protobuf.wrappers_pb2 import Int64Value

from evaltrail.core.log.content import Records
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import SERVICE
from evaltrail.core.store.commands import entry
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.receipts import Idempotency
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Target

READ = "SELECT text FROM notes WHERE book = $1 ORDER BY position"


async def apply(db, change):
    async for records in change.batches:
        rows = [(change.entity_id, record.decode()) for record in records]
        await db.executemany("INSERT INTO notes (book, text) VALUES ($1, $2)", rows)


BOOK = Projection("book", apply, lambda _event: "Wrote", "DELETE FROM notes WHERE book = $1")


def call(key=None, request=b""):
    idempotency = key and Idempotency("secret", "write", key)
    if idempotency:
        idempotency.cover(request)
    return Call(SERVICE, "secret", "request", None, idempotency)


def written(book):
    return entry(call(), Int64Value(), Target(type="book", id=book))


class Notes:
    def __init__(self, settings, client, service):
        self.store = Store(settings, client, service, [BOOK], [__name__])

    async def start(self):
        await self.store.open()
        self.following = asyncio.create_task(self.store.following.run())
        await self.store.following.refresh()
        return self

    async def stop_following(self):
        self.following.cancel()
        await asyncio.wait([self.following])

    async def read(self, book="a"):
        self.store.require_whole("book", book)
        return [row["text"] for row in await self.store.fetch(READ, book)]

    async def write(self, text, book="a", key=None, check=None):
        """Returns how many notes the book then has. `check` sees the earlier ones, and may veto."""

        async def command(turn):
            earlier = [row["text"] for row in await turn.db.fetch(READ, book)]
            if check and await check(earlier) is False:
                return Int64Value(value=len(earlier))
            await turn.record(written(book), records=Records([text.encode()]))
            return Int64Value(value=len(earlier) + 1)

        reply = await self.store.execute(call(key, text.encode()), Entity("book", book), command)
        return reply.value

    async def append(self, text, book="a"):
        await self.store.append(call(), Entity("book", book), written(book), [text.encode()], None)

    async def rebuild(self):
        return [damage async for *_, damage in self.store.rebuild() if damage]
