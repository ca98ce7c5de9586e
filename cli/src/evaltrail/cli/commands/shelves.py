"""The list and delete commands of the things that a project keeps by name."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from evaltrail.cli.commands.options import client_command, command_on, limit_option
from evaltrail.cli.output import print_page, print_result, print_table
from evaltrail.sdk.client import AsyncClient, Kind

# By heading: a field's name, or a function of the whole object.
Columns = Mapping[str, str | Callable[[Any], object]]
_PROJECTS_MAX = 10_000


def print_columns(objects: list[Any], columns: Columns) -> None:
    rows = (
        [each.get(cell) if isinstance(cell, str) else cell(each) for cell in columns.values()]
        for each in objects
    )
    print_table(list(columns), rows)


async def project_names(client: AsyncClient) -> Callable[[str], str]:
    """From a project's id to its name, where the key may see it."""
    projects = (await client.rest.get("projects", limit=_PROJECTS_MAX))["projects"]
    names = {each["id"]: each["name"] for each in projects}
    return lambda id_: names.get(id_, id_)


def listing(plural: str, columns: Columns) -> click.Command:
    @click.command(plural, help=f"List {plural}.")
    @limit_option
    @client_command
    async def command(client: AsyncClient, limit: int, as_json: bool) -> None:
        page = await client.rest.get(plural, limit=limit, projectId=await client.project_id())
        print_page(page, as_json, lambda: print_columns(page[plural], columns))

    return command


def add_delete(group: click.Group, kind: Kind, consequence: str) -> None:
    @group.command(help=f"Delete it. {consequence}")
    @click.argument(kind)
    @command_on(kind)
    async def delete(client: AsyncClient, route: str, as_json: bool) -> None:
        print_result(await client.rest.request("DELETE", route), as_json, "Deleted")
