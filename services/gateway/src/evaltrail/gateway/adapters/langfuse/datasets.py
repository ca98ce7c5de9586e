"""Datasets and their items."""

from typing import Any

import msgspec

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.paging import PAGE_SIZE_MAX
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.times import moment
from evaltrail.gateway.adapters.backend import NULL, Backend, raw, text_of
from evaltrail.gateway.adapters.langfuse.paging import limit_of, numbered_page, skipped_by


class _NewDataset(msgspec.Struct, rename="camel"):
    name: str
    description: str | None = None
    metadata: msgspec.Raw = NULL
    input_schema: msgspec.Raw = NULL
    expected_output_schema: msgspec.Raw = NULL


class _NewItem(msgspec.Struct, rename="camel"):
    dataset_name: str
    id: str | None = None
    input: msgspec.Raw = NULL
    expected_output: msgspec.Raw = NULL
    metadata: msgspec.Raw = NULL
    source_trace_id: str | None = None
    source_observation_id: str | None = None
    status: str | None = None


def _dataset(dataset: api.Dataset) -> dict[str, Any]:
    return {
        "id": dataset.id,
        "name": dataset.name,
        "description": dataset.description or None,
        "projectId": dataset.project_id,
        "metadata": raw(dataset.metadata),
        "inputSchema": raw(dataset.input_schema),
        "expectedOutputSchema": raw(dataset.expected_output_schema),
        "createdAt": moment(dataset.created_at),
        "updatedAt": moment(dataset.created_at),
    }


def _item(item: api.Item, dataset_id: str, dataset_name: str) -> dict[str, Any]:
    return {
        "id": item.id,
        "status": "ARCHIVED" if item.status == api.ITEM_STATUS_ARCHIVED else "ACTIVE",
        "input": raw(item.input),
        "expectedOutput": raw(item.expected_output),
        "metadata": raw(item.metadata),
        "sourceTraceId": item.source_trace_id or None,
        "sourceObservationId": item.source_span_id or None,
        "datasetId": dataset_id,
        "datasetName": dataset_name,
        "createdAt": moment(item.created_at),
        "updatedAt": moment(item.updated_at),
        "mediaReferences": [],
    }


async def save_dataset(backend: Backend) -> Any:
    new, datasets = await backend.body(_NewDataset), backend.to.datasets
    fields = {
        name: text_of(getattr(new, name))
        for name in ("metadata", "input_schema", "expected_output_schema")
    }
    try:
        create = api.CreateDatasetRequest(
            name=new.name, description=new.description or "", **fields
        )
        return _dataset((await backend(datasets.CreateDataset, create)).dataset)
    except Refused as refusal:
        if refusal.reason != "NAME_TAKEN":
            raise
    id_ = (await backend.dataset_named(new.name)).id
    update = api.UpdateDatasetRequest(dataset_id=id_, description=new.description, **fields)
    return _dataset((await backend(datasets.UpdateDataset, update)).dataset)


async def get_dataset(backend: Backend, name: str) -> Any:
    return _dataset(await backend.dataset_named(name))


async def list_datasets(backend: Backend) -> Any:
    page = await backend(
        backend.to.datasets.ListDatasets, api.ListDatasetsRequest(limit=PAGE_SIZE_MAX)
    )
    return numbered_page(backend, list(map(_dataset, page.datasets)))


async def find_item(backend: Backend, id_: str, dataset_id: str = "") -> api.FoundItem:
    query = api.FindItemsRequest(dataset_id=dataset_id, ids=[id_])
    found = (await backend(backend.to.datasets.FindItems, query)).found
    if not found:
        raise NotFound.of("item", id_)
    if len(found) > 1:
        names = ", ".join(sorted(each.dataset_name for each in found))
        raise Invalid(f'the item "{id_}" is in several datasets ({names}); give each its own id')
    return found[0]


async def save_item(backend: Backend) -> Any:
    new = await backend.body(_NewItem)
    dataset, metadata = await backend.dataset_named(new.dataset_name), text_of(new.metadata)
    statuses = {None: None, "ACTIVE": api.ITEM_STATUS_ACTIVE, "ARCHIVED": api.ITEM_STATUS_ARCHIVED}
    if new.status not in statuses:
        raise Invalid('"status" must be ACTIVE or ARCHIVED')
    item = api.Item(
        id=new.id or "",
        input=text_of(new.input),
        expected_output=text_of(new.expected_output),
        metadata=metadata
        if metadata[:1] in ("", "{")
        else jsontext.encode({"value": new.metadata}),
        source_trace_id=new.source_trace_id,
        source_span_id=new.source_observation_id,
        status=statuses[new.status] or api.ITEM_STATUS_UNSPECIFIED,
    )
    written = await backend(
        backend.to.datasets.WriteItems, api.WriteItemsRequest(dataset_id=dataset.id, items=[item])
    )
    found = await find_item(backend, written.item_ids[0], dataset.id)
    return _item(found.item, dataset.id, dataset.name)


async def list_items(backend: Backend) -> Any:
    if not backend.query("datasetName"):
        raise Invalid('give a "datasetName"')
    dataset, datasets = (
        await backend.dataset_named(backend.query("datasetName")),
        backend.to.datasets,
    )
    wanted = api.GetVersionRequest(dataset_id=dataset.id, version=backend.query("version"))
    version = (await backend(datasets.GetVersion, wanted)).version
    query = api.ListItemsRequest(
        dataset_id=dataset.id, version=str(version.version), skip=skipped_by(backend)
    )
    items: list[api.Item] = []
    while (left := limit_of(backend) - len(items)) and (query.cursor or not items):
        query.limit = left  # A page of large items comes in parts.
        page = await backend(datasets.ListItems, query)
        if not page.items:
            break
        items += page.items
        query.cursor = page.next_cursor
    return numbered_page(
        backend, [_item(each, dataset.id, dataset.name) for each in items], version.item_count
    )


async def get_item(backend: Backend, id_: str) -> Any:
    found = await find_item(backend, id_)
    return _item(found.item, found.dataset_id, found.dataset_name)


async def delete_item(backend: Backend, id_: str) -> Any:
    request = api.DeleteItemsRequest(
        dataset_id=(await find_item(backend, id_)).dataset_id, ids=[id_]
    )
    await backend(backend.to.datasets.DeleteItems, request)
    return {"message": "Deleted"}
