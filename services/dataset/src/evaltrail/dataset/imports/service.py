"""The RPCs that import a file."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TypeVar

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core.errors import Invalid, NameTaken
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, check_name, check_text, too_large
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.dataset.catalog.lookup import Listed, find_dataset
from evaltrail.dataset.catalog.service import CatalogService
from evaltrail.dataset.imports.drafts import Drafts, read_drafts
from evaltrail.dataset.imports.matching import Matcher, key_function
from evaltrail.dataset.items.schemas import SchemaChecker
from evaltrail.dataset.items.versioning import record_version
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1 import dataset_pb2 as events

# Python parses one file at a time however many threads try, and each would hold its memory.
PARSES_AT_ONCE = 2
# Each holds its ids in memory, and a connection, until it has been stored.
LARGE_IMPORTS_AT_ONCE = 2
_SMALL_BYTES_MAX = 4 * MEGABYTE

Part = TypeVar("Part", api.ImportItemsRequest, api.ImportDatasetRequest)


async def _first(parts: AsyncIterator[Part]) -> Part:
    async for part in parts:
        check_text("message", part.options.message)
        check_text("fileName", part.options.file_name)
        if part.options.mode not in api.ImportMode.values():
            raise Invalid('"mode" must be append, upsert or sync')
        return part
    raise Invalid("the stream has no message")


class ImportService:
    def __init__(self, store: Store, checker: SchemaChecker, catalog: CatalogService) -> None:
        self._store = store
        self._checker = checker
        self._catalog = catalog
        # Not a semaphore, which a cancelled call would free while its thread went on.
        self._parsing = ThreadPoolExecutor(PARSES_AT_ONCE)
        self._large = asyncio.Semaphore(LARGE_IMPORTS_AT_ONCE)

    async def import_items(
        self, call: Call, parts: AsyncIterator[api.ImportItemsRequest]
    ) -> api.ImportItemsResponse:
        first = await _first(parts)
        dataset = await find_dataset(self._store, call, first.dataset_id)
        async with self._received(call, first, parts) as drafts:
            return await self._import(call, dataset, drafts, first.options)

    async def import_dataset(
        self, call: Call, parts: AsyncIterator[api.ImportDatasetRequest]
    ) -> api.ImportDatasetResponse:
        first = await _first(parts)
        check_name("name", first.name)
        project_id = await call.project(first.project_id)
        # The file is read first, so that one which is refused leaves no dataset behind.
        async with self._received(call, first, parts) as drafts:
            if not first.options.dry_run:
                with contextlib.suppress(NameTaken):
                    creation = api.CreateDatasetRequest(project_id=project_id, name=first.name)
                    await self._catalog.create_dataset(call.without_idempotency(), creation)
            named = await self._store.fetch(SQL["find_named_dataset"], project_id, first.name)
            dataset = await find_dataset(self._store, call, named[0]["id"]) if named else None
            result = await self._import(call, dataset, drafts, first.options)
        return api.ImportDatasetResponse(result=result)

    @contextlib.asynccontextmanager
    async def _received(
        self, call: Call, first: Part, rest: AsyncIterator[Part]
    ) -> AsyncIterator[Drafts]:
        with tempfile.TemporaryFile() as file:
            part: Part | None = first
            while part is not None:
                data = part.data
                file.write(data)
                if file.tell() > FILE_BYTES_MAX:
                    raise too_large("the file", FILE_BYTES_MAX)
                if call.idempotency:
                    call.idempotency.cover(data)
                part = await anext(rest, None)
            if call.idempotency:
                first.ClearField("data")  # A repeat may cut the same file into other parts.
                call.idempotency.cover(first)
            async with self._large if file.tell() > _SMALL_BYTES_MAX else contextlib.nullcontext():
                drafts = await self._parse(file, first.options)
                key_function(first.options.key, drafts.report)  # It refuses a key the file lacks.
                yield drafts

    async def _parse(self, file: IO[bytes], options: api.ImportOptions) -> Drafts:
        return await asyncio.wrap_future(self._parsing.submit(read_drafts, file, options))

    async def _import(
        self, call: Call, dataset: Listed | None, drafts: Drafts, options: api.ImportOptions
    ) -> api.ImportItemsResponse:
        if dataset is None or options.dry_run:
            async with self._store.snapshot() as db:
                matcher = Matcher(db, self._checker, dataset.id if dataset else "", drafts, options)
                made = await matcher.plan()
            matcher.report.version = made.state.version
            return matcher.report

        async def import_(turn: Turn) -> api.ImportItemsResponse:
            matcher = Matcher(turn.db, self._checker, dataset.id, drafts, options)
            made = await matcher.plan()
            message = options.message or f"Imported {options.file_name or 'a file'}"
            await record_version(turn, call, dataset, made, events.ItemsImported, message)
            return matcher.report

        return await self._store.execute(call, dataset.entity, import_)
