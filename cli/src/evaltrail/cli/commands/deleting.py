"""The delete, undelete and erase commands, which datasets and experiments share."""

from http import HTTPStatus

import click

from evaltrail.cli.commands.options import Failure, client_command, limit_option, yes_option
from evaltrail.cli.commands.shelves import Columns, print_columns
from evaltrail.cli.output import confirm_erasure, print_page, print_result, short_time
from evaltrail.sdk.client import AsyncClient, Kind
from evaltrail.sdk.transport import EvaltrailError, path_of
from evaltrail.sdk.wording import counted


async def _deleted_ids(client: AsyncClient, kind: Kind, name: str) -> list[str]:
    plural, project_id = f"{kind}s", await client.project_id()
    page = await client.rest.get(plural, deleted=True, name=name, projectId=project_id)
    return [each["id"] for each in page[plural] if each["name"] == name]


def add_deleting(group: click.Group, kind: Kind) -> None:
    @group.command(help=f"Hide the whole {kind}, and free its name. After 30 days it is erased.")
    @click.argument("name", metavar=kind.upper())
    @client_command
    async def delete(client: AsyncClient, name: str, as_json: bool) -> None:
        id_ = await client.id_of(kind, name)
        deleted = await client.rest.request("DELETE", f"{kind}s/{id_}")
        print_result(deleted, as_json, f"Deleted. To undo it: evaltrail {kind} undelete {id_}")

    @group.command(help=f"List the deleted {kind}s that can be brought back.")
    @limit_option
    @client_command
    async def deleted(client: AsyncClient, limit: int, as_json: bool) -> None:
        plural, project_id = f"{kind}s", await client.project_id()
        page = await client.rest.get(plural, deleted=True, limit=limit, projectId=project_id)
        columns: Columns = {
            kind.capitalize(): "name",
            "To be erased (UTC)": lambda each: short_time(each.get("eraseAt")) or "on request",
            "Id": "id",
        }
        print_page(page, as_json, lambda: print_columns(page[plural], columns))

    @group.command(help=f"Bring a deleted {kind} back.")
    @click.argument("name", metavar=kind.upper())
    @client_command
    async def undelete(client: AsyncClient, name: str, as_json: bool) -> None:
        ids = await _deleted_ids(client, kind, name) or [name]
        if len(ids) > 1:
            raise Failure(f'several are named "{name}"; give one of {", ".join(ids)}')
        back = await client.rest.post(path_of("{}s/{}:undelete", kind, ids[0]))
        print_result(back, as_json, f'"{back["name"]}" is back')

    part = "item" if kind == "dataset" else "row"

    @group.command(help=f"Erase the whole {kind}, or some of its {part}s, for good.")
    @click.argument("name", metavar=kind.upper())
    @click.option(f"--{part}", "ids", metavar="ID", multiple=True, help=f"Only this {part}.")
    @yes_option
    @client_command
    async def erase(
        client: AsyncClient, name: str, ids: tuple[str, ...], yes: bool, as_json: bool
    ) -> None:
        try:
            route = await client.route_of(kind, name)
        except EvaltrailError as error:
            # A freed name is not enough to erase by, but it must not seem to be gone.
            if error.status == HTTPStatus.NOT_FOUND and (
                hidden := await _deleted_ids(client, kind, name)
            ):
                raise Failure(f'"{name}" is deleted; give its id: {", ".join(hidden)}') from None
            raise
        confirm_erasure(
            f'{counted(len(ids), part)} of "{name}"' if ids else f'all of "{name}"', yes
        )
        if not ids:
            print_result(await client.rest.post(f"{route}:erase"), as_json, "Erased.")
            return
        erased = await client.rest.post(f"{route}/{part}s:erase", ids=ids)
        count = len(set(ids)) - len(erased["missing"])
        print_result(erased, as_json, f"Erased {counted(count, part)}.")
        if erased["missing"]:
            raise Failure(f"there is no {part} {', '.join(erased['missing'])}")
