"""What connections, prompts and evaluators share: each is a named thing in a project's list."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from asyncpg import Record
from google.protobuf.message import Message

from evaltrail.core.errors import Invalid, NameTaken, NotFound
from evaltrail.core.log.streams import Entity
from evaltrail.core.paging import page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import R, Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Entry, Target
from evaltrail.experiment.sql import SQL


class ListRequest(Protocol):
    project_id: str
    name: str
    limit: int
    cursor: str


@dataclass(frozen=True)
class Shelf:
    noun: str

    @property
    def kind(self) -> str:
        return f"{self.noun}s"

    def entity(self, project_id: str) -> Entity:
        return Entity(self.kind, project_id)

    def entry(self, call: Call, event: Message, id_: str, project_id: str) -> Entry:
        return entry(call, event, Target(type=self.noun, id=id_, project_id=project_id))

    async def find(self, db: Db, call: Call, id_: str) -> Record:
        row = await db.fetchrow(SQL[f"find_{self.noun}"], id_)
        if row is None or not call.caller.sees(row["project_id"]):
            raise NotFound.of(self.noun, id_)
        return row

    async def read(self, store: Store, call: Call, id_: str, project_id: str = "") -> Record:
        """With a project, it is for use there, and so must belong to it."""
        store.require_whole(self.kind, project_id or call.reach)
        async with store.reading() as db:
            row = await self.find(db, call, id_)
        if project_id not in ("", row["project_id"]):
            raise Invalid(f'the {self.noun} "{row["name"]}" belongs to another project')
        return row

    async def page(
        self, store: Store, call: Call, request: ListRequest
    ) -> tuple[Sequence[Record], str | None]:
        project_id = await call.projects(request.project_id)
        store.require_whole(self.kind, project_id)
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[str, str]) or (None, None)
        found = await store.search(
            SQL[f"list_{self.kind}"], project_id, request.name, *after, size + 1
        )
        return page(found, size, lambda row: (row["name"], row["id"]))

    async def require_free(self, db: Db, project_id: str, name: str, own_id: str) -> None:
        found = await db.fetch(SQL[f"list_{self.kind}"], project_id, name, None, None, 1)
        if found and found[0]["id"] != own_id:
            raise NameTaken.of(self.noun, name)

    async def change(
        self,
        store: Store,
        call: Call,
        id_: str,
        response_type: type[R],
        command: Callable[[Turn, Record], Awaitable[R]],
    ) -> R:
        """The command gets the thing as it is under its list's lock."""
        if repeated := await store.first_response(call, response_type):
            return repeated
        project_id = (await self.read(store, call, id_))["project_id"]

        async def run(turn: Turn) -> R:
            return await command(turn, await self.find(turn.db, call, id_))

        return await store.execute(call, self.entity(project_id), run)


CONNECTION = Shelf("connection")
EVALUATOR = Shelf("evaluator")
PROMPT = Shelf("prompt")
