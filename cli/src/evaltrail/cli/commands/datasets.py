"""Commands on datasets."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from evaltrail.cli.commands.options import Failure, client_command, pairs
from evaltrail.cli.output import print_json, print_table, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.transport import EvaltrailError, parameter

_SHOWN_ERRORS = 20
_PREVIEW_CHARACTERS = 60
_HINTS = {
    "NO_INPUT_COLUMN": "For example: --map COLUMN=input --map OTHER=expectedOutput, or --no-header",
    "IMPORT_MODE_NEEDED": "Add --mode upsert, --mode sync or --mode append",
}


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
@click.option("--message", "-m", help="Why, for the version history.")
@client_command
async def import_(
    client: AsyncClient, file: Path, dataset: str, as_json: bool, **options: Any
) -> None:
    """Import a file into a dataset, as one version."""
    with progress_bar(in_bytes=True) as bar:
        task = bar.add_task("Importing", total=file.stat().st_size or None)  # noqa: ASYNC240
        try:
            result = await client.import_file(
                dataset, file, options, lambda sent: bar.update(task, completed=sent)
            )
        except EvaltrailError as error:
            if error.code in _HINTS:
                raise Failure(f"{error}. {_HINTS[error.code]}") from None
            raise
    if as_json:
        print_json(result)
    else:
        _print_import(result, dataset, options["dryRun"])


def _print_import(result: Any, dataset: str, is_dry_run: bool) -> None:
    read_as = [result["format"], result.get("encoding")]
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
        print_items(result["preview"], with_ids=False)
    for error in result["errors"][:_SHOWN_ERRORS]:
        say(f"line {error['line']}: {error['message']}", aside=True)
    counts = ", ".join(f"{result[n]:,} {n}" for n in ("added", "changed", "removed", "failed"))
    say(
        f"Would import {result['imported']:,} rows: {counts}. Nothing was changed."
        if is_dry_run
        else f"Imported {result['imported']:,} rows: {counts}."
        f' "{dataset}" is at version {result["version"]}.'
    )


def brief(value: object) -> str:
    text = parameter(value)
    return text if len(text) <= _PREVIEW_CHARACTERS else f"{text[: _PREVIEW_CHARACTERS - 1]}…"


def print_items(items: list[Any], *, with_ids: bool) -> None:
    fields = [*(["id"] if with_ids else []), "input", "expectedOutput", "metadata", "tags"]
    print_table(fields, ([brief(item.get(field, "")) for field in fields] for item in items))


@click.command()
@client_command
async def datasets(client: AsyncClient, as_json: bool) -> None:
    """List datasets."""
    pages = client.rest.pages("datasets", "datasets", projectId=await client.project_id())
    found = [dataset async for dataset in pages]
    if as_json:
        print_json({"datasets": found})
    else:
        fields = ("name", "itemCount", "version", "description", "id")
        print_table(
            ["Dataset", "Items", "Version", "Description", "Id"],
            ([dataset[field] for field in fields] for dataset in found),
        )


COMMANDS = [import_, datasets]
