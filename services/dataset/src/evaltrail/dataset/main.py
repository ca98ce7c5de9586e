"""Wires the dataset service together."""

from evaltrail.api.v1 import dataset_pb2
from evaltrail.core.process import Process
from evaltrail.dataset.catalog.projection import CATALOG
from evaltrail.dataset.catalog.service import CatalogService
from evaltrail.dataset.imports.service import ImportService
from evaltrail.dataset.items.projection import DATASET
from evaltrail.dataset.items.service import ItemService


async def assemble(process: Process) -> None:
    store = await process.open_store([CATALOG, DATASET], migrations=[str(__package__)])
    catalog = CatalogService(store)
    process.server.add(
        dataset_pb2, "DatasetService", catalog, ItemService(store), ImportService(store, catalog)
    )
