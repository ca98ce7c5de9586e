"""The RPCs that write, list and export items."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from asyncpg import Record

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core.errors import Invalid, NotFound, Refusal
from evaltrail.core.exports.files import export
from evaltrail.core.exports.recording import recorded
from evaltrail.core.limits import check_count
from evaltrail.core.paging import Int32, Int64, cursor_at, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import BATCH_RECORDS, Fetch, budgeted, read_page
from evaltrail.core.searching import Search
from evaltrail.core.store.commands import R, Turn
from evaltrail.core.store.store import Store
from evaltrail.dataset.catalog.lookup import Listed, find_dataset
from evaltrail.dataset.items import domain, exporting, reading
from evaltrail.dataset.items.sampling import Samples, Scope
from evaltrail.dataset.items.schemas import SchemaChecker
from evaltrail.dataset.items.versioning import StatusRequest, begin_version, record_version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events
from evaltrail.events.v1.export_pb2 import DatasetExported

_PAST_THE_END = 1 << 62


class ItemService:
    def __init__(self, store: Store, checker: SchemaChecker) -> None:
        self._store = store
        self._checker = checker
        self._samples = Samples(store)

    async def write_items(
        self, call: Call, request: api.WriteItemsRequest
    ) -> api.WriteItemsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        check_count("items", len(request.items))
        items = list(request.items)
        named = {item.id for item in items}
        ids = domain.prepare_writes(items)

        async def write(turn: Turn) -> api.WriteItemsResponse:
            made = await begin_version(turn, dataset, request)
            for start in range(0, len(items), BATCH_RECORDS):
                batch = slice(start, start + BATCH_RECORDS)
                present = await reading.present_items(
                    turn.db, dataset.id, named.intersection(ids[batch])
                )
                edited = []
                for index, item in enumerate(items[batch], start):
                    before = present.get(item.id)
                    try:
                        edited.append(domain.edited(before, item))
                        made.put(before, edited[-1])
                    except Refusal as refusal:
                        raise refusal.at(f"items[{index}]") from None
                for index, problem in (await self._checker.problems(made.state, edited)).items():
                    id_ = f' (id "{edited[index].id}")' if edited[index].id in named else ""
                    raise Invalid(
                        f"items[{start + index}]{id_}: {problem}", reason="SCHEMA_VIOLATION"
                    )
            await record_version(turn, call, dataset, made, events.ItemsWritten, request.message)
            return api.WriteItemsResponse(version=made.version, item_ids=ids)

        return await self._store.execute(call, dataset.entity, write)

    async def archive_items(
        self, call: Call, request: api.ArchiveItemsRequest
    ) -> api.ArchiveItemsResponse:
        return await self._set_status(
            call, request, api.ITEM_STATUS_ARCHIVED, events.ItemsArchived, api.ArchiveItemsResponse
        )

    async def unarchive_items(
        self, call: Call, request: api.UnarchiveItemsRequest
    ) -> api.UnarchiveItemsResponse:
        return await self._set_status(
            call,
            request,
            api.ITEM_STATUS_ACTIVE,
            events.ItemsUnarchived,
            api.UnarchiveItemsResponse,
        )

    async def delete_items(
        self, call: Call, request: api.DeleteItemsRequest
    ) -> api.DeleteItemsResponse:
        return await self._set_status(
            call, request, domain.DELETED, events.ItemsDeleted, api.DeleteItemsResponse
        )

    async def _set_status(
        self,
        call: Call,
        request: StatusRequest,
        status: int,
        event: Callable[..., domain.VersionEvent],
        response: Callable[..., R],
    ) -> R:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        check_count("ids", len(request.ids))
        ids = list(dict.fromkeys(request.ids))

        async def change(turn: Turn) -> R:
            made = await begin_version(turn, dataset, request)
            for start in range(0, len(ids), BATCH_RECORDS):
                batch = ids[start : start + BATCH_RECORDS]
                present = await reading.present_items(turn.db, dataset.id, batch)
                for id_ in batch:
                    if id_ not in present:
                        raise NotFound.of("item", id_)
                    made.set_status(present[id_], status)
                if status == api.ITEM_STATUS_ACTIVE:
                    for item in present.values():
                        item.status = api.ITEM_STATUS_ACTIVE
                    await self._checker.require_valid(made.state, list(present.values()))
            await record_version(turn, call, dataset, made, event, request.message)
            return response(version=made.version)

        return await self._store.execute(call, dataset.entity, change)

    async def list_items(self, call: Call, request: api.ListItemsRequest) -> api.ListItemsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        search = Search(request.q, request.metadata)
        if request.skip < 0 or request.sample.size < 0:
            raise Invalid('"skip" and the size of a sample cannot be negative')
        if search and (request.skip or request.sample.size):
            raise Invalid('"skip" and "sample" cannot be used with "q" or "metadata"')
        if request.shuffle and not request.sample.size:
            raise Invalid('"shuffle" needs a "sample"')
        scope, after = await self._place(dataset, request)

        def is_found(row: Record) -> bool:
            values = (row["input"], row["expected_output"])
            return search.finds(row["metadata"], values, (row["id"], *(row["tags"] or ())))

        fetch: Fetch = (
            await self._samples.reader(scope, request.sample, shuffle=request.shuffle)
            if request.sample.size
            else partial(self._store.search, budgeted(SQL["list_items"]), *scope, search.patterns)
        )
        rows, last = await read_page(
            fetch, after, page_size(request.limit), is_found if search else None
        )
        version = scope[1]
        response = api.ListItemsResponse(version=version, next_cursor=cursor_at(version, last))
        for row in rows:
            reading.timed_item_of(row, response.items.add)
        return response

    async def find_items(self, call: Call, request: api.FindItemsRequest) -> api.FindItemsResponse:
        check_count("ids", len(request.ids))
        project_id, version = None, reading.VERSION_MAX - 1
        if request.dataset_id:
            dataset = await find_dataset(self._store, call, request.dataset_id)
            async with self._store.reading() as db:
                version = (await reading.resolve_version(db, dataset.id, request.version)).version
        else:
            project_id = await call.project(request.project_id)
        response = api.FindItemsResponse()
        for row in await self._store.search(
            SQL["find_items_anywhere"], request.dataset_id, project_id, list(request.ids), version
        ):
            response.found.add(
                dataset_id=row["dataset_id"],
                dataset_name=row["name"],
                item=reading.timed_item_of(row),
            )
        return response

    async def _place(self, dataset: Listed, request: api.ListItemsRequest) -> tuple[Scope, int]:
        """Which items are listed, and where the page begins."""
        cursor = read_cursor(request.cursor, tuple[Int32, Int64])
        async with self._store.reading() as db:
            version, after = cursor or (
                (await reading.resolve_version(db, dataset.id, request.version)).version,
                0,
            )
            scope = (
                dataset.id,
                version,
                request.status or api.ITEM_STATUS_ACTIVE,
                list(request.tag) or None,
            )
            if request.skip and not cursor:
                after = (
                    min(request.skip, _PAST_THE_END)
                    if request.sample.size
                    else await db.fetchval(SQL["skip_items"], *scope, request.skip) or _PAST_THE_END
                )
        return scope, after

    async def export_items(
        self, call: Call, request: api.ExportItemsRequest
    ) -> AsyncIterator[api.ExportItemsResponse]:
        dataset = await find_dataset(self._store, call, request.dataset_id)
        async with self._store.reading() as db:
            version = (await reading.resolve_version(db, dataset.id, request.version)).version
        batches = (
            list(map(exporting.record_of, rows))
            async for rows in reading.scan_items(self._store, dataset.id, version, request.status)
        )
        parts = export(f"{dataset.name}-v{version}", request.format, exporting.COLUMNS, batches)
        event = DatasetExported(format=request.format, version=version, status=request.status)
        async for part in recorded(self._store, call, event, dataset.target, parts):
            yield api.ExportItemsResponse(part=part)
