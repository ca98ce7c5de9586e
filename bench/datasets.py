"""Importing, reading and editing items."""

import io
import uuid
from functools import partial
from typing import Any

import aiohttp
import msgspec
import pyarrow
import pyarrow.parquet

from bench import data
from bench.baseline import copy_seconds
from bench.context import Bench, duration, expect, median_of, median_time, report, timed
from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub

ITEMS = 10_000
LARGE_ITEMS = 50_000
EDITS = 200
_PART_BYTES = 1 << 20


async def upload(bench: Bench, dataset: str, file: bytes, **options: str) -> Any:
    form = aiohttp.FormData(options)
    form.add_field("file", io.BytesIO(file), filename="items")
    return await bench.rest("POST", f"datasets/{dataset}/imports", data=form)


async def filled_dataset(bench: Bench, count: int) -> str:
    dataset = await bench.create("datasets")
    await upload(bench, dataset, data.csv_of(count))
    return dataset


async def imports(bench: Bench) -> None:
    stub = DatasetServiceStub(bench.channels["dataset"])
    items = list(data.items(ITEMS))
    csv, body = data.csv_of(ITEMS), msgspec.json.encode({"items": items})
    path = bench.scratch / "items.csv"
    path.write_bytes(csv)
    copy = await copy_seconds(bench, items)
    report("Raw COPY of 10,000 items", "asyncpg", duration(copy))

    async def over_rest(file: bytes, count: int = ITEMS) -> float:
        seconds, result = await timed(upload(bench, await bench.create("datasets"), file))
        expect(result["added"], count)
        return seconds

    async def as_batch() -> float:
        route = f"datasets/{await bench.create('datasets')}/items"
        seconds, result = await timed(bench.rest("POST", route, data=io.BytesIO(body)))
        expect(len(result["itemIds"]), ITEMS)
        return seconds

    async def over_grpc() -> float:
        parts = [api.ImportItemsRequest(dataset_id=await bench.create("datasets"))] + [
            api.ImportItemsRequest(data=csv[start : start + _PART_BYTES])
            for start in range(0, len(csv), _PART_BYTES)
        ]
        seconds, result = await timed(stub.ImportItems(iter(parts), metadata=bench.metadata))
        expect(result.added, ITEMS)
        return seconds

    async def by_command() -> float:
        seconds, result = await bench.command("import", path, "--dataset", uuid.uuid4().hex)
        expect(result["added"], ITEMS)
        return seconds

    async def by_sdk() -> float:
        seconds, result = await timed(bench.sdk.import_file(uuid.uuid4().hex, path))
        expect(result["added"], ITEMS)
        return seconds

    lines = msgspec.json.Encoder().encode_lines(items)
    for workload, interface, work in (
        ("Import 10,000 items, CSV", "REST", lambda: over_rest(csv)),
        ("Import 10,000 items, CSV", "gRPC", over_grpc),
        ("Import 10,000 items, CSV", "SDK", by_sdk),
        ("Import 10,000 items, CSV", "CLI", by_command),
        ("Import 10,000 items, JSONL", "REST", lambda: over_rest(lines)),
        ("Write 10,000 items in one request", "REST", as_batch),
    ):
        seconds = await median_of(work)
        report(workload, interface, duration(seconds), f"1/{seconds / copy:.1f} of COPY's rate")

    dataset = await filled_dataset(bench, ITEMS)
    seconds, result = await median_time(lambda: upload(bench, dataset, csv, mode="sync"))
    expect((result["imported"], result["version"]), (ITEMS, 1))
    report("Import the same 10,000 again", "REST", duration(seconds))

    large = data.csv_of(LARGE_ITEMS)
    with bench.peak_memory() as peak:
        seconds = await median_of(lambda: over_rest(large, LARGE_ITEMS), 3)
    report("Import a 50 MB CSV", "REST", duration(seconds), *peak)


async def edit_seconds(bench: Bench, dataset: str) -> float:
    first = (await bench.rest("GET", f"datasets/{dataset}/items?limit={EDITS}"))["items"]
    edits = iter([{"id": item["id"], "expectedOutput": uuid.uuid4().hex} for item in first])
    route = f"datasets/{dataset}/items"
    return (
        await median_time(lambda: bench.rest("POST", route, json={"items": [next(edits)]}), EDITS)
    )[0]


async def versions(bench: Bench) -> None:
    stub = DatasetServiceStub(bench.channels["dataset"])
    dataset = await filled_dataset(bench, ITEMS)
    report("Edit one item, median", "REST", duration(await edit_seconds(bench, dataset)))

    first = await stub.ListItems(api.ListItemsRequest(dataset_id=dataset), metadata=bench.metadata)

    def edit() -> Any:
        item = api.Item(id=first.items[0].id, expected_output=f'"{uuid.uuid4().hex}"')
        request = api.WriteItemsRequest(dataset_id=dataset, items=[item])
        return stub.WriteItems(request, metadata=bench.metadata)

    seconds, result = await median_time(edit, EDITS)
    expect(result.version, 1 + 2 * EDITS)
    report("Edit one item, median", "gRPC", duration(seconds))

    answers = [item["expectedOutput"] for item in data.items(ITEMS)]
    route = f"datasets/{dataset}/items?version=1&limit={ITEMS}"
    seconds, page = await median_time(lambda: bench.rest("GET", route))
    expect([item["expectedOutput"] for item in page["items"]], answers)
    report("Read 10,000 items at an old version", "REST", duration(seconds))

    request = api.ListItemsRequest(dataset_id=dataset, version="1", limit=ITEMS)
    seconds, listed = await median_time(lambda: stub.ListItems(request, metadata=bench.metadata))
    expect(len(listed.items), ITEMS)
    report("Read 10,000 items at an old version", "gRPC", duration(seconds))

    seconds, read = await median_time(lambda: bench.sdk.items(dataset, version=1))
    expect(len(read), ITEMS)
    report("Read 10,000 items at an old version", "SDK", duration(seconds))


async def files(bench: Bench) -> None:
    dataset = await filled_dataset(bench, ITEMS)

    async def import_(file: bytes) -> float:
        seconds, result = await timed(upload(bench, await bench.create("datasets"), file))
        expect(result["added"], ITEMS)
        return seconds

    for format_ in ("jsonl", "csv", "xlsx"):
        path, route = bench.scratch / format_, f"datasets/{dataset}/export"
        seconds, _ = await median_time(
            partial(bench.sdk.rest.save, route, {"format": format_}, path), 3
        )
        report(f"Export 10,000 items, {format_}", "REST", duration(seconds))
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(data.items(ITEMS))), parquet)
    for format_, file in (("xlsx", path.read_bytes()), ("Parquet", parquet.getvalue())):
        report(
            f"Import 10,000 items, {format_}",
            "REST",
            duration(await median_of(partial(import_, file), 3)),
        )
