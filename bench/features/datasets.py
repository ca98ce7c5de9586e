"""Files, items and versions."""

import io
from functools import partial

import msgspec
import pyarrow
import pyarrow.parquet

from bench import datasets, runs, varied
from bench.context import Bench, unique_name
from bench.features.common import RECORDS_IN, SHOWN, Features, count_of, exporting
from bench.model import model
from bench.timing import Ways


async def files(bench: Bench, count: int) -> Features:
    items, dataset = list(varied.items(count)), await bench.create("datasets")
    await bench.call("WriteItems", datasetId=dataset, items=items)
    yield "Write all in one request", partial(datasets.writing, bench, items)
    files = {}
    for format_ in RECORDS_IN:
        yield f"Export, {format_}", exporting(bench, "ExportItems", dataset, format_, count)
        files[format_] = (bench.scratch / f"export.{format_}").read_bytes()
    parquet = io.BytesIO()
    flat = [item | {"input": msgspec.json.encode(item["input"]).decode()} for item in items]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(flat), parquet)
    for format_, file in (files | {"Parquet": parquet.getvalue()}).items():
        yield f"Import, {format_}", partial(datasets.importing, bench, file, count)
    path = bench.scratch / "export.jsonl"
    yield (
        "Import the same again",
        bench.ways(
            "ImportItems",
            {"datasetId": dataset, "file": files["jsonl"], "options": {"mode": "sync"}},
            lambda result: (result["imported"], result["version"]),
            (count, 1),
            sdk=lambda: bench.sdk.import_file(dataset, path, mode="sync"),
            command=("import", path, "--dataset", dataset, "--mode", "sync"),
        ),
    )


async def items_and_versions(bench: Bench, count: int) -> Features:
    id_, first = await bench.create("datasets"), "item-0"
    named, page = {"datasetId": id_}, f"/datasets/{id_}"
    await bench.call("WriteItems", **named, items=list(varied.items(count)))
    yield (
        "Search",
        bench.ways(
            "ListItems",
            named | {"q": varied.NEEDLE},
            count_of("items"),
            1,
            sdk=lambda: bench.sdk.items(id_, q=varied.NEEDLE),
            command=("dataset", "items", id_, "--search", varied.NEEDLE),
            page=(f"{page}?q={varied.NEEDLE}", f"item-{count // 2}"),
        ),
    )
    yield (
        "A page with a tag",
        bench.ways(
            "ListItems",
            named | {"tag": ["hard"], "limit": SHOWN},
            lambda reply: reply["items"][-1]["id"],
            "item-90",
            command=("dataset", "items", id_, "--tag", "hard", "--limit", SHOWN),
            page=(f"{page}?tag=hard", "item-90"),
        ),
    )
    sample = named | {"sample": {"size": SHOWN}}
    yield "A sample", bench.ways("ListItems", sample, count_of("items"), SHOWN)

    async def editing() -> Ways:
        return datasets.editing(bench, id_, first, unique_name())

    async def archiving() -> Ways:
        await bench.call("UnarchiveItems", **named, ids=[first])
        left = partial(datasets.item_count, bench, id_)
        command = ("dataset", "archive", id_, first)
        return bench.ways(
            "ArchiveItems", named | {"ids": [first]}, left, count - 1, command=command
        )

    async def restoring() -> Ways:
        await bench.call("ArchiveItems", **named, ids=[first])
        left, command = partial(datasets.item_count, bench, id_), ("dataset", "restore", id_, 1)
        return bench.ways("RestoreVersion", named | {"version": "1"}, left, count, command=command)

    async def labelling() -> Ways:
        await bench.call("SetLabel", **named, label="good", version="2")
        fields, command = {"label": "good", "version": "1"}, ("dataset", "label", id_, "good", 1)
        return bench.ways("SetLabel", named | fields, lambda r: r["version"], 1, command=command)

    yield "Edit an item", editing
    yield "Archive an item", archiving
    yield "Restore a version", restoring
    yield "Label a version", labelling
    yield (
        "Versions",
        bench.ways(
            "ListVersions",
            named | {"limit": SHOWN},
            count_of("versions"),
            SHOWN,
            command=("dataset", "versions", id_, "--limit", SHOWN),
            page=(f"{page}/versions", "Restored version 1"),
        ),
    )
    for name, before, wanted in (("The diff of an edit", 1, 0), ("The diff of all", 0, count)):
        yield (
            name,
            bench.ways(
                "DiffVersions",
                named | {"from": str(before), "to": "2"},
                lambda diff: (diff["added"], diff["changed"]),
                (wanted, before),
                command=("dataset", "diff", id_, before, 2),
                page=(f"{page}/diff?from={before}&to=2", first),
            ),
        )
    yield (
        "An item's history",
        bench.ways(
            "ListItemHistory",
            named | {"itemId": first, "limit": SHOWN},
            count_of("history"),
            SHOWN,
            command=("dataset", "history", id_, first, "--limit", SHOWN),
            page=(f"{page}/item?id={first}", "q0"),
        ),
    )
    with model(0) as model_url:
        connection = await bench.create("connections", baseUrl=model_url)
        options = ("--dataset", id_, "--connection", connection, "--model", "fake", "--dry-run")
        yield (
            "Preflight a run",
            bench.ways(
                "PreflightRun",
                runs.request_for(id_, connection),
                lambda plan: plan["plannedCalls"],
                count,
                command=("run", *options),
            ),
        )
