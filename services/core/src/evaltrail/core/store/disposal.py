"""Erasing whole things that a catalog lists: on request, or some days after their deletion."""

from collections.abc import Callable, Collection
from datetime import timedelta

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evaltrail.core.chores import Chore
from evaltrail.core.log.streams import Entity
from evaltrail.core.process import Process
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.erasing import Edits, Eraser
from evaltrail.core.store.sql import SQL
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1.envelope_pb2 import Entry, Target

_LOOKS_PER_PERIOD = 10
_LOOK_SECONDS_MAX = 60
# Each pass reads the whole catalog, so one takes many things.
_THINGS_AT_ONCE = 500


class Disposal:
    """The catalog's event hides a thing for good. Its own content goes next, whatever happens."""

    def __init__(
        self,
        process: Process,
        store: Store,
        eraser: Eraser,
        *,
        catalog: str,
        kind: str,
        erased: Callable[..., Message],
    ) -> None:
        """The `catalog` kind also names its table. `erased` is the event, which has a name."""
        self._store, self._eraser = store, eraser
        self._catalog, self._kind, self._erased = catalog, kind, erased
        self._own_call = process.own_call
        self._period = timedelta(days=process.settings.undelete_days)
        interval = min(self._period.total_seconds() / _LOOKS_PER_PERIOD, _LOOK_SECONDS_MAX)
        for chore in (
            Chore(f"deleted {catalog}", self._find_due, self._erase_due, interval, 1),
            Chore(f"erased {catalog}", self._find_unemptied, self._empty, interval, 1),
        ):
            process.in_background(chore.run())

    def deadline(self, turn: Turn) -> Timestamp:
        """For a thing deleted in this turn. It is in the event, so a later setting spares it."""
        return timestamp(turn.time + self._period)

    async def erase(
        self, call: Call, project_id: str, ids: Collection[str], *, only_due: bool = False
    ) -> None:
        def plan(_event: Message, earlier: Entry) -> Edits | None:
            return Edits(details=lambda _record: None) if earlier.target.id in ids else None

        async def erase(turn: Turn) -> Empty:
            names = await turn.db.fetch(self._query("list_unerased"), list(ids), only_due)
            if len(names) == len(ids):  # Else the plan covers one that is to stay.
                await turn.record(
                    *(
                        entry(
                            call,
                            self._erased(name=name),
                            Target(type=self._kind, id=id_, project_id=project_id),
                        )
                        for id_, name in names
                    )
                )
            return Empty()

        await self._eraser.erase(call, Entity(self._catalog, project_id), plan, erase)
        for (id_,) in await self._find_unemptied():
            if id_ in ids:
                await self._empty(id_)

    def _query(self, name: str) -> str:
        return SQL[name].format(table=self._catalog)

    async def _find_due(self) -> list[tuple[str, frozenset[str]]]:
        found = await self._store.fetch(self._query("list_due_erasures"), _THINGS_AT_ONCE)
        return [(project_id, frozenset(ids)) for project_id, ids in found]

    async def _erase_due(self, project_id: str, ids: frozenset[str]) -> None:
        await self.erase(self._own_call, project_id, ids, only_due=True)

    async def _find_unemptied(self) -> list[tuple[str]]:
        return [
            (id_,) for (id_,) in await self._store.fetch(self._query("list_unemptied"), self._kind)
        ]

    async def _empty(self, id_: str) -> None:
        await self._eraser.erase_everything(self._own_call, Entity(self._kind, id_))
