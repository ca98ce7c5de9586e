"""Printing. Results go to standard output, and progress to standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from evaltrail.sdk.report import printable
from evaltrail.sdk.transport import parameter

if TYPE_CHECKING:
    from rich.console import RenderableType

_PIPED_WIDTH = 160
_CELL_CHARACTERS_MAX = 60


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def show(renderable: "RenderableType") -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(renderable)


def say(text: str, *, aside: bool = False) -> None:
    click.echo(printable(text), err=aside)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    show(table)


def brief(value: object) -> str:
    text = parameter(value)
    return text if len(text) <= _CELL_CHARACTERS_MAX else f"{text[: _CELL_CHARACTERS_MAX - 1]}…"


def print_records(records: Iterable[Any], *fields: str) -> None:
    print_table(fields, ([brief(record.get(field, "")) for field in fields] for record in records))


def print_result(result: Any, as_json: bool, in_words: str) -> None:
    if as_json:
        print_json(result)
    else:
        say(in_words)


def short_time(time: str | None) -> str:
    return (time or "")[:19].replace("T", " ")
