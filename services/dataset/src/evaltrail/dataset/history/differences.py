"""How two versions differ."""

from functools import partial

from asyncpg import Record

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.scanning import Fetch, budgeted
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.dataset.items.reading import timed_item_of
from evaltrail.dataset.sql import SQL

_ITEM_COLUMNS = 10
# With more changes than this, it is as quick to go through all the items in order.
TOUCHED_MAX = 4000
_COUNT = """
    SELECT count(*) FILTER (WHERE is_after AND NOT is_in_both),
           count(*) FILTER (WHERE is_in_both),
           count(*) FILTER (WHERE NOT is_after)
      FROM ({}) AS differences
"""
_AMONG_ALL = SQL["differences"].strip().removesuffix(";")
# A query of its own, since a plan that is kept for both would read every item.
_AMONG_TOUCHED = _AMONG_ALL.replace("$5::bigint[] IS NULL OR ", "")


async def _narrowed(
    db: Db | Store, dataset_id: str, before: int, after: int
) -> tuple[str, list[int] | None]:
    """The query, and the positions where the versions can differ if those are few."""
    versions = sorted((before, after))
    ((touched,),) = await db.fetch(SQL["list_touched"], dataset_id, *versions, TOUCHED_MAX + 1)
    return (_AMONG_TOUCHED, touched) if len(touched) <= TOUCHED_MAX else (_AMONG_ALL, None)


async def count_differences(
    db: Db, dataset_id: str, before: int, after: int, status: int = api.ITEM_STATUS_ACTIVE
) -> tuple[int, int, int]:
    """Added, changed and removed."""
    query, touched = await _narrowed(db, dataset_id, before, after)
    ((added, changed, removed),) = await db.fetch(
        _COUNT.format(query), dataset_id, before, after, status, touched, 0, None
    )
    return added, changed, removed


async def differences(
    store: Store, dataset_id: str, before: int, after: int, status: int = api.ITEM_STATUS_ACTIVE
) -> Fetch:
    query, touched = await _narrowed(store, dataset_id, before, after)
    return partial(store.fetch, budgeted(query), dataset_id, before, after, status, touched)


def change_of(row: Record) -> api.ItemChange:
    own = timed_item_of(row)
    if row["is_in_both"]:
        before = timed_item_of(row[_ITEM_COLUMNS:])
        return api.ItemChange(id=own.id, type=api.CHANGE_TYPE_CHANGED, before=before, after=own)
    if row["is_after"]:
        return api.ItemChange(id=own.id, type=api.CHANGE_TYPE_ADDED, after=own)
    return api.ItemChange(id=own.id, type=api.CHANGE_TYPE_REMOVED, before=own)


def revision_of(row: Record) -> api.ItemRevision:
    before, after = row["earlier_status"], row["status"]
    if before is None or after is None:
        type_ = api.CHANGE_TYPE_ADDED if after else api.CHANGE_TYPE_REMOVED
    elif before == after:
        type_ = api.CHANGE_TYPE_CHANGED
    else:
        is_active = after == api.ITEM_STATUS_ACTIVE
        type_ = api.CHANGE_TYPE_UNARCHIVED if is_active else api.CHANGE_TYPE_ARCHIVED
    return api.ItemRevision(
        version=row["version"],
        created_at=timestamp(row["changed_at"]),
        actor=Actor(id=row["actor_id"], name=row["actor_name"]),
        message=row["message"],
        type=type_,
        item=timed_item_of(row) if after else None,
    )
