"""Reading versions and items from the tables."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

from asyncpg import Record

from evaltrail.api.v1.common_pb2 import Strings
from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.core.errors import NotFound
from evaltrail.core.scanning import budgeted, scan
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import EXAMPLE_TIME, parse_time, timestamp
from evaltrail.dataset.items.domain import State
from evaltrail.dataset.sql import SQL

VERSION_MAX = (1 << 31) - 1
ANY_STATUS = 0


class Version(NamedTuple):
    version: int = 0
    created_at: datetime | None = None
    actor_id: str = ""
    actor_name: str = ""
    message: str = ""
    item_count: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    last_position: int = 0


async def newest_version(
    db: Db, dataset_id: str, up_to: int = VERSION_MAX, at: datetime | None = None
) -> Version:
    row = await db.fetchrow(SQL["list_versions"], dataset_id, up_to, at, 1)
    return Version(*row) if row else Version()


async def resolve_version(db: Db, dataset_id: str, wanted: str) -> Version:
    """The version with this number or label, or the newest at this time. Default: the newest."""
    if not wanted:
        return await newest_version(db, dataset_id)
    if is_number(wanted):
        found = await newest_version(db, dataset_id, min(int(wanted), VERSION_MAX))
        if found.version < int(wanted):
            raise NotFound(
                f"there is no version {wanted}; the newest is {found.version}",
                reason="VERSION_NOT_FOUND",
            )
        return found
    if time := parse_time(wanted):
        return await newest_version(db, dataset_id, at=time)
    labels = await labels_of(db, dataset_id)
    if wanted not in labels:
        raise NotFound(
            f'"{wanted[:300]}" is not a version number, a time like {EXAMPLE_TIME}, or a label'
            f" (there are: {', '.join(labels) or 'none'})",
            reason="VERSION_NOT_FOUND",
        )
    return await newest_version(db, dataset_id, labels[wanted])


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,256}", text))


async def labels_of(db: Db, dataset_id: str) -> dict[str, int]:
    return {row[0]: row[1] for row in await db.fetch(SQL["list_labels"], dataset_id)}


async def read_state(db: Db, dataset_id: str) -> State:
    return State(*await db.fetchrow(SQL["read_state"], dataset_id) or ())


def item_of(row: Record | Sequence[Any], make: Callable[..., Item] = Item) -> Item:
    """Without its times, which are not part of an item's state."""
    return make(
        id=row[0],
        input=row[1],
        expected_output=row[2],
        metadata=row[3],
        tags=Strings(values=row[4]) if row[4] else None,
        source_trace_id=row[5],
        source_span_id=row[6],
        status=row[7],
    )


@lru_cache(maxsize=1024)
def _times(created_at: datetime, updated_at: datetime) -> bytes:
    return Item(
        created_at=timestamp(created_at), updated_at=timestamp(updated_at)
    ).SerializeToString()


def timed_item_of(row: Record | Sequence[Any], make: Callable[..., Item] = Item) -> Item:
    item = item_of(row, make)
    item.MergeFromString(_times(row[8], row[9]))  # Several times faster than setting them.
    return item


async def present_items(db: Db, dataset_id: str, ids: Collection[str]) -> dict[str, Item]:
    found = await db.fetch(SQL["find_items"], dataset_id, [*ids]) if ids else ()
    return {row[0]: item_of(row) for row in found}


def scan_items(
    db: Db | Store, dataset_id: str, version: int, status: int = ANY_STATUS
) -> AsyncIterator[Sequence[Record]]:
    """A version never changes, so this needs no transaction."""
    query = budgeted(SQL["list_items"])
    return scan(partial(db.fetch, query, dataset_id, version, status, None, None))
