"""What the features' tables share."""

import csv
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import openpyxl

from bench.context import Bench, listed
from bench.timing import Ways

Features = AsyncIterator[tuple[str, Ways | Callable[[], Awaitable[Ways]]]]

SHOWN = 10
RECORDS_IN: dict[str, Callable[[bytes], int]] = {
    "jsonl": lambda file: file.count(b"\n"),
    "csv": lambda file: len(list(csv.DictReader(io.StringIO(file.decode(), newline="")))),
    "xlsx": lambda file: openpyxl.load_workbook(io.BytesIO(file), True).worksheets[0].max_row - 1,
}


def count_of(plural: str) -> Callable[[Any], int]:
    return lambda reply: len(listed(reply, plural))


def exporting(bench: Bench, rpc: str, id_: str, format_: str, count: int) -> Ways:
    path = bench.scratch / f"export.{format_}"
    kind = "dataset" if rpc == "ExportItems" else "experiment"
    return bench.ways(
        rpc,
        {f"{kind}Id": id_, "format": format_},
        lambda file: RECORDS_IN[format_](file if isinstance(file, bytes) else path.read_bytes()),
        count,
        command=("export", id_, "-o", path, *["--experiment"] * (kind == "experiment")),
    )
