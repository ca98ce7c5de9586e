"""The delete and undelete commands, which datasets and experiments share."""

import click

from evaltrail.cli.commands.options import client_command
from evaltrail.cli.output import print_result
from evaltrail.sdk.client import AsyncClient, Kind
from evaltrail.sdk.transport import path_of


def add_deleting(group: click.Group, kind: Kind) -> None:
    @group.command(help=f"Hide the whole {kind}, and free its name.")
    @click.argument("name", metavar=kind.upper())
    @client_command
    async def delete(client: AsyncClient, name: str, as_json: bool) -> None:
        id_ = await client.id_of(kind, name)
        deleted = await client.rest.request("DELETE", f"{kind}s/{id_}")
        print_result(deleted, as_json, f"Deleted. To undo it: evaltrail {kind} undelete {id_}")

    @group.command(help=f"Bring a deleted {kind} back.")
    @click.argument("id_", metavar="ID")
    @client_command
    async def undelete(client: AsyncClient, id_: str, as_json: bool) -> None:
        back = await client.rest.post(path_of("{}s/{}:undelete", kind, id_))
        print_result(back, as_json, f'"{back["name"]}" is back')
