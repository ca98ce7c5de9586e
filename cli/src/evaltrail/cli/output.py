"""Printing. Results go to standard output, and progress to standard error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import msgspec
from rich.table import Table
from rich.text import Text

from evaltrail.sdk.report import printable, show
from evaltrail.sdk.transport import parameter

_CELL_CHARACTERS_MAX = 60


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def say(text: str, *, aside: bool = False) -> None:
    click.echo(printable(text), err=aside)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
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


def print_page(page: Any, as_json: bool, print_rows: Callable[[], None]) -> None:
    if as_json:
        print_json(page)
        return
    print_rows()
    if page["nextCursor"]:
        say("There are more; raise --limit.", aside=True)


def short_time(time: str | None) -> str:
    return (time or "")[:19].replace("T", " ")


def confirm_erasure(what: str, is_confirmed: bool) -> None:
    if not is_confirmed:
        click.confirm(printable(f"Erase {what}? This cannot be undone"), abort=True, err=True)
