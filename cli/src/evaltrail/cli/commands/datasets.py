"""Commands on datasets, their items and their history."""

from collections.abc import Callable
from typing import Any

import click

from evaltrail.cli.commands.deleting import add_deleting
from evaltrail.cli.commands.options import (
    TEXT_FILE,
    client_command,
    command_on,
    limit_option,
    pairs,
    read_json_file,
)
from evaltrail.cli.output import (
    brief,
    print_json,
    print_page,
    print_records,
    print_result,
    print_table,
    say,
    short_time,
)
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import path_of

_ITEM_FIELDS = ("input", "expectedOutput", "metadata", "tags")

message_option = click.option("--message", "-m", help="Why, for the version history.")


@click.command()
@client_command
async def datasets(client: AsyncClient, as_json: bool) -> None:
    """List datasets."""
    pages = client.rest.pages("datasets", "datasets", projectId=await client.project_id())
    found = [dataset async for dataset in pages]
    if as_json:
        print_json({"datasets": found})
        return
    print_table(
        [
            "Dataset",
            "Description",
            "Items",
            "Version",
            "Experiments",
            "Last run (UTC)",
            "Schemas",
            "Metadata",
        ],
        (
            [
                *(each["name"], brief(each["description"]), each["itemCount"], each["version"]),
                *(each["experimentCount"], short_time(each["lastRunAt"])),
                ", ".join(f for f in ("input", "expectedOutput") if each[f"{f}Schema"] is not None),
                brief(each["metadata"] or ""),
            ]
            for each in found
        ),
    )


@click.group()
def dataset() -> None:
    """Read and change one dataset. A version is a number, a label or a time."""


on_dataset = command_on("dataset")
dataset_argument = click.argument("dataset")


def settings_options(function: Callable[..., None]) -> Callable[..., None]:
    for option, field in (
        ("--expected-output-schema", "expectedOutputSchema"),
        ("--input-schema", "inputSchema"),
        ("--metadata", "metadata"),
    ):
        function = click.option(
            option, field, type=TEXT_FILE, callback=read_json_file, help="A JSON file."
        )(function)
    return click.option("--description")(function)


def _print_version(result: Any, as_json: bool) -> None:
    print_result(result, as_json, f"The dataset is at version {result['version']}.")


@dataset.command()
@click.argument("name")
@settings_options
@client_command
async def create(client: AsyncClient, as_json: bool, **fields: Any) -> None:
    """Make an empty dataset."""
    created = await client.rest.post("datasets", projectId=await client.project_id(), **fields)
    print_result(created, as_json, f'Created "{created["name"]}" ({created["id"]})')


@dataset.command()
@dataset_argument
@click.option("--name")
@settings_options
@on_dataset
async def update(client: AsyncClient, route: str, as_json: bool, **fields: Any) -> None:
    """Change its name, description, metadata or schemas."""
    updated = await client.rest.request("PATCH", route, body=fields)
    print_result(updated, as_json, f'Updated "{updated["name"]}"')


add_deleting(dataset, "dataset")


@dataset.command()
@dataset_argument
@click.option("--version")
@click.option("--status", type=click.Choice(["active", "archived"]))
@click.option("--tag", multiple=True)
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", callback=pairs)
@click.option("--search", "-q", "q", help="Text to find, in any case.")
@limit_option
@on_dataset
async def items(client: AsyncClient, route: str, as_json: bool, **query: Any) -> None:
    """List its items."""
    page = await client.rest.get(f"{route}/items", **query)
    print_page(page, as_json, lambda: print_records(page["items"], "id", *_ITEM_FIELDS))


@dataset.command()
@dataset_argument
@click.option("--id", help="A known id edits that item.")
@click.option("--input")
@click.option("--expected-output", "expectedOutput")
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", callback=pairs)
@click.option("--tag", "tags", multiple=True)
@message_option
@on_dataset
async def put(
    client: AsyncClient, route: str, message: str | None, as_json: bool, **fields: Any
) -> None:
    """Add or edit one item, whose values are text. For more, use `evaltrail import`."""
    item = {name: value for name, value in fields.items() if value or value == ""}
    _print_version(await client.rest.post(f"{route}/items", items=[item], message=message), as_json)


def _add_status_command(name: str, verb: str, help_: str) -> None:
    @dataset.command(name, help=help_)
    @dataset_argument
    @click.argument("ids", nargs=-1, required=True)
    @message_option
    @on_dataset
    async def command(client: AsyncClient, route: str, as_json: bool, **body: Any) -> None:
        _print_version(await client.rest.post(f"{route}/items:{verb}", **body), as_json)


_add_status_command("archive", "archive", "Keep items, but leave them out of lists and runs.")
_add_status_command("unarchive", "unarchive", "Make archived items active again.")
_add_status_command("remove", "delete", "Delete items from later versions.")


@dataset.command()
@dataset_argument
@limit_option
@on_dataset
async def versions(client: AsyncClient, route: str, limit: int, as_json: bool) -> None:
    """List its versions, newest first."""
    page = await client.rest.get(f"{route}/versions", limit=limit)
    rows = (
        [
            *(each["version"], ", ".join(each["labels"]), short_time(each["createdAt"])),
            *(each["actor"]["name"], each["itemCount"]),
            *("+{added} ~{changed} -{removed}".format_map(each), brief(each["message"])),
        ]
        for each in page["versions"]
    )
    headers = ["Version", "Labels", "Time (UTC)", "Actor", "Items", "Changes", "Message"]
    print_page(page, as_json, lambda: print_table(headers, rows))


@dataset.command()
@dataset_argument
@click.argument("from", required=False)
@click.argument("to", required=False)
@limit_option
@on_dataset
async def diff(client: AsyncClient, route: str, as_json: bool, **query: Any) -> None:
    """Show how two versions differ. Default: what the newest one changed."""
    page = await client.rest.get(f"{route}/diff", **query)

    def print_changes() -> None:
        say(
            "v{from} to v{to}: {added} added, {changed} changed, {removed} removed".format_map(page)
        )
        rows = []
        for change in page["changes"]:
            before, after = change["before"] or {}, change["after"] or {}
            fields = (
                [f for f in _ITEM_FIELDS if before.get(f) != after.get(f)]
                if before and after
                else []
            )
            rows += [
                [
                    change["id"],
                    change["type"],
                    field,
                    brief(before.get(field, "")),
                    brief(after.get(field, "")),
                ]
                for field in fields or ["input"]
            ]
        print_table(["Item", "Change", "Field", "Before", "After"], rows)

    print_page(page, as_json, print_changes)


@dataset.command()
@dataset_argument
@click.argument("item_id")
@limit_option
@on_dataset
async def history(client: AsyncClient, route: str, item_id: str, limit: int, as_json: bool) -> None:
    """Show what has happened to one item, newest first."""
    page = await client.rest.get(f"{route}/history", itemId=item_id, limit=limit)
    rows = (
        {**(each["item"] or {}), **each, "actor": each["actor"]["name"]} for each in page["history"]
    )
    print_page(
        page,
        as_json,
        lambda: print_records(rows, "version", "type", "actor", "message", *_ITEM_FIELDS),
    )


@dataset.command()
@dataset_argument
@click.argument("version")
@message_option
@on_dataset
async def restore(client: AsyncClient, route: str, as_json: bool, **body: Any) -> None:
    """Make a new version with the items of an earlier one."""
    _print_version(await client.rest.post(f"{route}:restore", **body), as_json)


@dataset.command()
@dataset_argument
@click.argument("label")
@click.argument("version", required=False)
@click.option("--remove", is_flag=True)
@on_dataset
async def label(
    client: AsyncClient, route: str, label: str, version: str | None, remove: bool, as_json: bool
) -> None:
    """Point a label at a version. Default: the newest."""
    route += path_of("/labels/{}", label)
    if remove:
        print_result(await client.rest.request("DELETE", route), as_json, f'Removed "{label}"')
    else:
        result = await client.rest.request("PUT", route, body={"version": version})
        print_result(result, as_json, f'"{label}" is version {result["version"]}')


COMMANDS = [datasets, dataset]
