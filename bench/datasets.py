"""The ways to import and edit items."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from bench import data
from bench.context import Bench
from bench.data import Json
from bench.timing import Ways

# As a CSV file, 50 MB.
LARGE_ITEMS = 50_000


async def upload(bench: Bench, dataset: str, file: bytes, **options: str) -> Any:
    return await bench.call("ImportItems", datasetId=dataset, file=file, options=options)


async def filled_dataset(bench: Bench, count: int) -> str:
    dataset = await bench.create("datasets")
    await upload(bench, dataset, data.csv_of(count))
    return dataset


async def item_count(bench: Bench, dataset: str, _reply: object = None) -> int:
    return int((await bench.call("GetDataset", datasetId=dataset))["itemCount"])


async def importing(bench: Bench, file: bytes, count: int) -> Ways:
    """Into a new dataset."""
    dataset, path = await bench.create("datasets"), bench.scratch / f"items-{len(file)}"
    if not path.exists():
        path.write_bytes(file)
    return bench.ways(
        "ImportItems",
        {"datasetId": dataset, "file": file},
        partial(item_count, bench, dataset),
        count,
        sdk=lambda: bench.sdk.import_file(dataset, path),
        command=("import", path, "--dataset", dataset),
    )


async def writing(bench: Bench, items: Sequence[Any]) -> Ways:
    """Into a new dataset, in one request."""
    dataset = await bench.create("datasets")
    return bench.ways(
        "WriteItems",
        {"datasetId": dataset, "items": items},
        partial(item_count, bench, dataset),
        len(items),
        sdk=lambda: bench.sdk.write_items(dataset, items),
    )


def editing(bench: Bench, dataset: str, id_: str, answer: str) -> Ways:
    items: list[Any] = [{"id": id_, "expectedOutput": answer}]

    async def stored(_reply: Json) -> object:
        found = await bench.call("ListItemHistory", datasetId=dataset, itemId=id_, limit=1)
        return found["history"][0]["item"]["expectedOutput"]

    return bench.ways(
        "WriteItems",
        {"datasetId": dataset, "items": items},
        stored,
        answer,
        sdk=lambda: bench.sdk.write_items(dataset, items),
        command=("dataset", "put", dataset, "--id", id_, "--expected-output", answer),
    )
