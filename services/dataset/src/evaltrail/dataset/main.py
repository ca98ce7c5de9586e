"""Wires the dataset service together."""

from evaltrail.api.v1 import dataset_pb2, erasure_pb2
from evaltrail.core.exports.recording import EXPORTS
from evaltrail.core.process import Process
from evaltrail.core.store.disposal import Disposal
from evaltrail.dataset.catalog.deleting import Deleting
from evaltrail.dataset.catalog.projection import CATALOG
from evaltrail.dataset.catalog.service import CatalogService
from evaltrail.dataset.catalog.uses import Uses
from evaltrail.dataset.history.service import HistoryService
from evaltrail.dataset.imports.service import ImportService
from evaltrail.dataset.items.erasing import ItemErasure
from evaltrail.dataset.items.schemas import SchemaChecker
from evaltrail.dataset.items.service import ItemService
from evaltrail.dataset.projection import DATASET
from evaltrail.dataset.stories import STORIES
from evaltrail.events.v1.dataset_pb2 import DatasetErased

PROJECTIONS = [CATALOG, DATASET, EXPORTS]


async def assemble(process: Process) -> None:
    store = await process.open_store(PROJECTIONS, [str(__package__)], stories=STORIES)
    checker = SchemaChecker()
    process.closing.push_async_callback(checker.close)
    eraser = process.eraser_for(store)
    disposal = Disposal(
        process, store, eraser, catalog=CATALOG.kind, kind=DATASET.kind, erased=DatasetErased
    )
    uses = Uses(process.peers, process.own_call)
    catalog = CatalogService(store, checker, uses)
    erasure = ItemErasure(store, eraser, process.peers)
    process.server.add(erasure_pb2, "FinderService", erasure)
    process.server.add(
        dataset_pb2,
        "DatasetService",
        catalog,
        Deleting(store, uses, disposal),
        erasure,
        ItemService(store, checker),
        HistoryService(store, checker),
        ImportService(store, checker, catalog),
    )
