"""The RPCs that write and read items and versions."""

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Conflict, Invalid, Refusal
from evaltrail.core.limits import check_text
from evaltrail.core.paging import (
    PAGE_BYTES_MAX,
    Int32,
    Int64,
    page,
    page_size,
    read_cursor,
    size_within_budget,
)
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.dataset.catalog.lookup import Listed, find_dataset
from evaltrail.dataset.items import domain, reading
from evaltrail.dataset.items.reading import VERSION_MAX, Version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events

_WRITE_BATCH_ITEMS = 1000


def _version(dataset: Listed, version: Version) -> api.Version:
    return api.Version(
        version=version.version,
        created_at=timestamp(version.created_at or dataset.created_at),
        actor=Actor(id=version.actor_id, name=version.actor_name),
        message=version.message,
        item_count=version.item_count,
        added=version.added,
        changed=version.changed,
        removed=version.removed,
    )


class ItemService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def write_items(
        self, call: Call, request: api.WriteItemsRequest
    ) -> api.WriteItemsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        check_text("message", request.message)
        items = list(request.items)
        ids = domain.prepare_writes(items)

        async def write(turn: Turn) -> api.WriteItemsResponse:
            newest = await reading.newest_version(turn.db, dataset.id)
            if request.HasField("if_version") and request.if_version != newest.version:
                raise Conflict(
                    f"the dataset is at version {newest.version}, not {request.if_version};"
                    " read it again",
                    reason="STALE_VERSION",
                    version=newest.version,
                )
            made = domain.NextVersion(newest.version, newest.item_count)
            for start in range(0, len(items), _WRITE_BATCH_ITEMS):
                batch = slice(start, start + _WRITE_BATCH_ITEMS)
                present = await reading.present_items(turn.db, dataset.id, ids[batch])
                for index, item in enumerate(items[batch], start):
                    before = present.get(item.id)
                    try:
                        made.put(before, domain.edited(before, item))
                    except Refusal as refusal:
                        raise refusal.at(f"items[{index}]") from None
            if made.records.count:
                await turn.record(
                    entry(call, events.ItemsWritten(change=made.change), dataset.target),
                    details=events.VersionNote(message=request.message),
                    records=made.records,
                )
            return api.WriteItemsResponse(version=made.version, item_ids=ids)

        return await self._store.execute(call, dataset.entity, write)

    async def list_items(self, call: Call, request: api.ListItemsRequest) -> api.ListItemsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        if request.skip < 0 or request.sample.size < 0:
            raise Invalid('"skip" and the size of a sample cannot be negative')
        size, status = page_size(request.limit), request.status or api.ITEM_STATUS_ACTIVE
        after = read_cursor(request.cursor, tuple[Int32, Int64])
        async with self._store.reading() as db:
            version, position = after or (
                (await reading.resolve_version(db, dataset.id, request.version)).version,
                0,
            )
            sampled = None
            if sample := request.sample.size:
                sampled = await db.fetchval(
                    SQL["sample_positions"],
                    dataset.id,
                    version,
                    status,
                    request.sample.seed,
                    sample,
                )
        found = await self._store.search(
            SQL["list_items"],
            *(dataset.id, version, position, status, sampled),
            *(0 if after else request.skip, size + 1, PAGE_BYTES_MAX),
        )
        size = size_within_budget(found, size)
        rows, cursor = page(found, size, lambda row: (version, row["position"]))
        response = api.ListItemsResponse(version=version, next_cursor=cursor)
        for row in rows:
            reading.timed_item_of(row, response.items.add)
        return response

    async def list_versions(
        self, call: Call, request: api.ListVersionsRequest
    ) -> api.ListVersionsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        size = page_size(request.limit)
        (up_to,) = read_cursor(request.cursor, tuple[Int32]) or (VERSION_MAX,)
        found = await self._store.fetch(SQL["list_versions"], dataset.id, up_to, None, size + 1)
        rows, cursor = page(found, size, lambda row: (row["version"] - 1,))
        versions = [_version(dataset, Version(*row)) for row in rows]
        return api.ListVersionsResponse(versions=versions, next_cursor=cursor)

    async def get_version(
        self, call: Call, request: api.GetVersionRequest
    ) -> api.GetVersionResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        async with self._store.reading() as db:
            version = await reading.resolve_version(db, dataset.id, request.version)
        return api.GetVersionResponse(
            version=_version(dataset, version),
            project_id=dataset.project_id,
            dataset_name=dataset.name,
        )
