"""The RPCs that find a text in items, and erase items."""

from google.protobuf.message import Message

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.erasure_pb2 import FindTextRequest, FindTextResponse
from evaltrail.api.v1.experiment_pb2 import EraseItemRowsRequest
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.finding import Needle, search_page
from evaltrail.core.limits import check_ids
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import LONG_CALL_SECONDS_MAX, Peers
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.erasing import Aliases, Edits, Eraser
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp_if
from evaltrail.dataset.catalog.lookup import find_dataset
from evaltrail.dataset.items.domain import NextVersion, VersionEvent
from evaltrail.dataset.items.reading import read_state
from evaltrail.dataset.projection import DATASET
from evaltrail.dataset.sql import SQL
from evaltrail.events.v1.dataset_pb2 import ItemsErased
from evaltrail.events.v1.envelope_pb2 import Entry, Positions


class ItemErasure:
    def __init__(self, store: Store, eraser: Eraser, peers: Peers) -> None:
        self._store = store
        self._eraser = eraser
        self._experiments = ExperimentServiceStub(peers["experiment"])

    async def find_text(self, call: Call, request: FindTextRequest) -> FindTextResponse:
        query, response = request.query, FindTextResponse()
        needle, project_id = Needle(query.text), await call.projects(query.project_id)
        datasets = await self._store.search(SQL["list_searchable"], project_id, query.cursor)
        async for dataset_id, name in search_page(datasets, response.found):
            ids: dict[str, None] = {}
            async for _, records in self._eraser.read_all(call, Entity(DATASET.kind, dataset_id)):
                ids |= dict.fromkeys(item.id for item in needle.among(records, api.Item))
            # Tombstones are in the log alone.
            places = await self._store.fetch(SQL["find_item_places"], dataset_id, list(ids), 0)
            for id_ in dict.fromkeys(place["id"] for place in places):
                response.found.items.add(id=id_, dataset_id=dataset_id, dataset_name=name)
        return response

    async def erase_items(
        self, call: Call, request: api.EraseItemsRequest
    ) -> api.EraseItemsResponse:
        dataset = await find_dataset(self._store, call, request.dataset_id, or_deleted=True)
        ids = check_ids(request.ids)
        tombstones = Edits(records=Aliases(ids).tombstones(api.Item, "status"))

        def plan(event: Message, _entry: Entry) -> Edits | None:
            return tombstones if isinstance(event, VersionEvent) else None

        async def erase(turn: Turn) -> api.EraseItemsResponse:
            places = await turn.db.fetch(
                SQL["find_item_places"], dataset.id, ids, api.ITEM_STATUS_ACTIVE
            )
            known = {place["id"] for place in places}
            made = NextVersion(await read_state(turn.db, dataset.id))
            made.removed, made.differs = sum(place["is_active"] for place in places), bool(places)
            if places:
                await turn.record(
                    entry(call, ItemsErased(change=made.change, count=len(known)), dataset.target),
                    details=Positions(positions=[place["position"] for place in places]),
                )
            missing = [id_ for id_ in ids if id_ not in known]
            return api.EraseItemsResponse(version=made.version, missing=missing)

        response = await self._eraser.erase(call, dataset.entity, plan, erase)
        # In this order no run can copy an item after its rows have been looked for.
        ((last,),) = await self._store.fetch(SQL["find_last_erasure"], dataset.id)
        rows = EraseItemRowsRequest(
            dataset_id=dataset.id, item_ids=ids, erased_at=timestamp_if(last)
        )
        erased = await ask(
            call, self._experiments.EraseItemRows, rows, seconds_max=LONG_CALL_SECONDS_MAX
        )
        response.erased_row_count = erased.erased_row_count
        return response
