"""The RPCs on versions and labels."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.limits import check_name
from evaltrail.core.paging import Int32, Int64, cursor_at, page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import budgeted, read_page
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.store import Store
from evaltrail.core.times import parse_time, timestamp
from evaltrail.dataset.catalog.lookup import Listed, find_dataset
from evaltrail.dataset.history.differences import (
    change_of,
    count_differences,
    differences,
    revision_of,
)
from evaltrail.dataset.items import reading
from evaltrail.dataset.items.reading import VERSION_MAX, Version, resolve_version
from evaltrail.dataset.items.schemas import SchemaChecker
from evaltrail.dataset.items.versioning import begin_version, record_version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events


class _DiffCursor(NamedTuple):
    before: Int32
    after: Int32
    added: Int64
    changed: Int64
    removed: Int64
    position: Int64


def _version(dataset: Listed, version: Version, labels: Mapping[str, int]) -> api.Version:
    return api.Version(
        version=version.version,
        created_at=timestamp(version.created_at or dataset.created_at),
        actor=Actor(id=version.actor_id, name=version.actor_name),
        message=version.message,
        item_count=version.item_count,
        added=version.added,
        changed=version.changed,
        removed=version.removed,
        labels=[label for label, number in labels.items() if number == version.version],
    )


class HistoryService:
    def __init__(self, store: Store, checker: SchemaChecker) -> None:
        self._store = store
        self._checker = checker

    async def list_versions(
        self, call: Call, request: api.ListVersionsRequest
    ) -> api.ListVersionsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        size = page_size(request.limit)
        (up_to,) = read_cursor(request.cursor, tuple[Int32]) or (VERSION_MAX,)
        async with self._store.reading() as db:
            found = await db.fetch(SQL["list_versions"], dataset.id, up_to, None, size + 1)
            labels = await reading.labels_of(db, dataset.id)
        rows, cursor = page(found, size, lambda row: (row["version"] - 1,))
        versions = [_version(dataset, Version(*row), labels) for row in rows]
        return api.ListVersionsResponse(versions=versions, next_cursor=cursor)

    async def get_version(
        self, call: Call, request: api.GetVersionRequest
    ) -> api.GetVersionResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        async with self._store.reading() as db:
            version = await resolve_version(db, dataset.id, request.version)
            labels = await reading.labels_of(db, dataset.id)
            if request.tag:
                scope = (dataset.id, version.version, api.ITEM_STATUS_ACTIVE, list(request.tag))
                version = version._replace(
                    item_count=await db.fetchval(SQL["count_tagged"], *scope)
                )
        return api.GetVersionResponse(
            version=_version(dataset, version, labels),
            project_id=dataset.project_id,
            dataset_name=dataset.name,
        )

    async def diff_versions(
        self, call: Call, request: api.DiffVersionsRequest
    ) -> api.DiffVersionsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        *whole, position = read_cursor(request.cursor, _DiffCursor) or await self._begin_diff(
            dataset, request
        )
        fetch = await differences(self._store, dataset.id, whole[0], whole[1])
        rows, last = await read_page(fetch, position, page_size(request.limit))
        return api.DiffVersionsResponse(
            **dict(zip(("from", "to", "added", "changed", "removed"), whole, strict=True)),
            changes=map(change_of, rows),
            next_cursor=cursor_at(*whole, last),
        )

    async def _begin_diff(self, dataset: Listed, request: api.DiffVersionsRequest) -> _DiffCursor:
        async with self._store.reading() as db:
            after = (await resolve_version(db, dataset.id, request.to)).version
            wanted = getattr(request, "from") or str(max(after - 1, 0))
            before = (await resolve_version(db, dataset.id, wanted)).version
            return _DiffCursor(
                before, after, *await count_differences(db, dataset.id, before, after), 0
            )

    async def restore_version(
        self, call: Call, request: api.RestoreVersionRequest
    ) -> api.RestoreVersionResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        check_name("version", request.version)

        async def restore(turn: Turn) -> api.RestoreVersionResponse:
            made = await begin_version(turn, dataset, request)
            restored = (await resolve_version(turn.db, dataset.id, request.version)).version
            count = partial(count_differences, turn.db, dataset.id, made.state.version, restored)
            made.added, made.changed, made.removed = counts = await count()
            made.differs = any(counts) or any(await count(reading.ANY_STATUS))
            await self._checker.require_valid_version(
                turn.db, dataset.id, made.state._replace(version=restored)
            )
            event = partial(events.VersionRestored, restored=restored)
            message = request.message or f"Restored version {restored}"
            await record_version(turn, call, dataset, made, event, message)
            return api.RestoreVersionResponse(version=made.version)

        return await self._store.execute(call, dataset.entity, restore)

    async def set_label(self, call: Call, request: api.SetLabelRequest) -> api.SetLabelResponse:
        dataset, label = await find_dataset(self._store, call, request.dataset_id), request.label
        check_name("label", label)
        if "/" in label or reading.is_number(label) or parse_time(label):
            raise Invalid("a label cannot hold a slash, or read as a version number or a time")

        async def point(turn: Turn) -> api.SetLabelResponse:
            version = (await resolve_version(turn.db, dataset.id, request.version)).version
            if (await reading.labels_of(turn.db, dataset.id)).get(label) != version:
                await turn.record(
                    entry(call, events.LabelSet(label=label, version=version), dataset.target)
                )
            return api.SetLabelResponse(label=label, version=version)

        return await self._store.execute(call, dataset.entity, point)

    async def remove_label(
        self, call: Call, request: api.RemoveLabelRequest
    ) -> api.RemoveLabelResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)

        async def remove(turn: Turn) -> api.RemoveLabelResponse:
            if request.label not in await reading.labels_of(turn.db, dataset.id):
                raise NotFound.of("label", request.label)
            await turn.record(entry(call, events.LabelRemoved(label=request.label), dataset.target))
            return api.RemoveLabelResponse()

        return await self._store.execute(call, dataset.entity, remove)

    async def list_item_history(
        self, call: Call, request: api.ListItemHistoryRequest
    ) -> api.ListItemHistoryResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        check_name("itemId", request.item_id)
        (after,) = read_cursor(request.cursor, tuple[Int32]) or (0,)
        fetch = partial(
            self._store.fetch, budgeted(SQL["item_history"]), dataset.id, request.item_id
        )
        rows, last = await read_page(fetch, after, page_size(request.limit))
        if not rows:
            raise NotFound.of("item", request.item_id)
        return api.ListItemHistoryResponse(
            history=map(revision_of, rows), next_cursor=cursor_at(last)
        )
