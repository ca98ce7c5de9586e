"""The commands that import and export files."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from evaltrail.cli.commands.options import Failure, client_command, options, pairs
from evaltrail.cli.output import print_json, print_records, print_result, say
from evaltrail.sdk.client import AsyncClient, is_id
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.transport import EvaltrailError
from evaltrail.sdk.wording import counted

_SHOWN_ERRORS = 20
_FORMATS = ("jsonl", "csv", "xlsx")
_HINTS = {
    "UNCLEAR_ENCODING": "The option is --encoding",
    "NO_INPUT_COLUMN": "For example: --map COLUMN=input --map OTHER=expectedOutput."
    " A CSV or a sheet with no header needs --no-header",
    "IMPORT_MODE_NEEDED": "Add --mode upsert, --mode sync or --mode append",
}

file_options = options(
    click.option(
        "--output",
        "-o",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Default: standard output.",
    ),
    click.option(
        "--format",
        "format_",
        type=click.Choice(_FORMATS),
        help="Default: the output's ending, else jsonl.",
    ),
)


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dataset", required=True, help="A dataset's name or id. A new name makes one.")
@click.option(
    "--map",
    "mapping",
    multiple=True,
    metavar="COLUMN=FIELD",
    callback=pairs,
    help="Send a column to input, expectedOutput, metadata, tags, id or skip.",
)
@click.option(
    "--mode",
    type=click.Choice(["append", "upsert", "sync"]),
    help="For rows that match items: add them again, replace them, or also archive the rest.",
)
@click.option("--key", help="What matches rows to items: id, input or a column.")
@click.option(
    "--dry-run", "dryRun", is_flag=True, help="Show what would happen, and change nothing."
)
@click.option("--encoding", help="Default: detected.")
@click.option("--delimiter", help="One character, or 'tab'. Default: detected.")
@click.option("--header/--no-header", default=True, help="Without one, columns are named 1, 2, ...")
@click.option("--sheet", help="A workbook's sheet, by name or number.")
@click.option("--message", "-m", help="Why, for the version history.")
@client_command
async def import_(
    client: AsyncClient, file: Path, dataset: str, as_json: bool, **options: Any
) -> None:
    """Import a file into a dataset, as one version."""
    with progress_bar(in_bytes=True) as bar:
        size = file.stat().st_size
        # One byte more keeps the spinner turning while the server works.
        task = bar.add_task("Uploading", total=size + 1)

        def show(sent: int) -> None:
            bar.update(
                task, completed=sent, description="Uploading" if sent < size else "Importing"
            )

        try:
            result = await client.import_file(dataset, file, on_progress=show, **options)
        except EvaltrailError as error:
            if error.code in _HINTS:
                raise Failure(f"{error}. {_HINTS[error.code]}") from None
            raise
    if as_json:
        print_json(result)
    else:
        _print_import(result, dataset, options["dryRun"])


def _print_import(result: Any, dataset: str, is_dry_run: bool) -> None:
    read_as = [result["format"], result.get("encoding"), result.get("sheet")]
    if "delimiter" in result:
        read_as.append(f"delimiter {result['delimiter']!r}")
    if result.get("headerLine", 1) > 1:
        read_as.append(f"header on line {result['headerLine']}")
    say(f"Read as {', '.join(filter(None, read_as))}")
    columns = defaultdict(list)
    for column in result["columns"]:
        columns[result["mapping"][column]].append(column)
    say("Columns: " + "; ".join(f"{', '.join(names)} -> {to}" for to, names in columns.items()))
    if is_dry_run:
        print_records(result["preview"], "input", "expectedOutput", "metadata", "tags")
    place = "row" if result["format"] in ("parquet", "xlsx") else "line"
    for error in result["errors"][:_SHOWN_ERRORS]:
        say(f"{place} {error['line']}: {error['message']}", aside=True)
    counts = ", ".join(f"{result[n]:,} {n}" for n in ("added", "changed", "removed", "failed"))
    say(
        f"Would import {counted(result['imported'], 'row')}: {counts}. Nothing was changed."
        if is_dry_run
        else f"Imported {counted(result['imported'], 'row')}: {counts}."
        f' "{dataset}" is at version {result["version"]}.'
    )


@click.command()
@click.argument("name")
@click.option("--experiment", is_flag=True, help="NAME is an experiment, not a dataset.")
@file_options
@click.option("--version", help="A number, label or time. Default: the newest.")
@client_command
async def export(
    client: AsyncClient,
    name: str,
    experiment: bool,
    output: Path | None,
    format_: str | None,
    version: str | None,
    as_json: bool,
) -> None:
    """Write a dataset's items, or an experiment's rows, to a file."""
    is_experiment = experiment or is_id("experiment", name)
    route = f"{await client.route_of('experiment' if is_experiment else 'dataset', name)}/export"
    await download(client, route, {"version": version}, output, format_, as_json=as_json)


async def download(
    client: AsyncClient,
    route: str,
    query: dict[str, object],
    output: Path | None,
    format_: str | None,
    *,
    as_json: bool,
) -> None:
    ending = output.suffix[1:].lower() if output else ""
    query = query | {"format": format_ or (ending if ending in _FORMATS else None)}
    if output is None:
        await client.rest.download(route, query, sys.stdout.buffer.write)
        return
    with progress_bar(in_bytes=True) as bar:
        task = bar.add_task("Exporting", total=None)
        size = await client.rest.save(
            route, query, output, lambda size: bar.update(task, completed=size)
        )
    print_result({"file": str(output), "bytes": size}, as_json, f"Wrote {size:,} bytes to {output}")


COMMANDS = [import_, export]
