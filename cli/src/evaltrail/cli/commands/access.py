"""Commands on keys and projects."""

from datetime import UTC, datetime, timedelta

import click

from evaltrail.cli.commands.options import Failure, client_command, limit_option
from evaltrail.cli.commands.shelves import Columns, print_columns, project_names
from evaltrail.cli.output import print_page, print_result, say, short_time
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import path_of

_KEY_COLUMNS: Columns = {
    "Name": "name",
    "Id": "id",
    "Role": "role",
    "Project": "project",
    "Made by": lambda key: key["createdBy"]["name"],
    "Expires (UTC)": lambda key: short_time(key["expiresAt"]) or "never",
}


@click.group()
def key() -> None:
    """Make, list and revoke API keys."""


@key.command("create")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(["viewer", "editor", "admin"]))
@click.option("--days", type=click.IntRange(1, 36_500), help="It expires after this many days.")
@click.option("--expires-at", help="It expires at a time like 2027-01-04T09:00:00Z.")
@client_command
async def create_key(
    client: AsyncClient,
    name: str,
    role: str,
    days: int | None,
    expires_at: str | None,
    as_json: bool,
) -> None:
    """Make a key, and print it this once. With --project '*' it opens every project."""
    if days and expires_at:
        raise click.UsageError("give --days or --expires-at, and not both")
    if days:
        expires_at = (datetime.now(UTC) + timedelta(days)).isoformat(timespec="seconds")
    made = await client.rest.post(
        "keys", name=name, role=role, projectId=await client.project_id(), expiresAt=expires_at
    )
    print_result(made, as_json, made["key"])
    if made["expiresAt"] and not as_json:
        say(f"It expires at {short_time(made['expiresAt'])} UTC.", aside=True)


@key.command("list")
@limit_option
@client_command
async def list_keys(client: AsyncClient, limit: int, as_json: bool) -> None:
    """List the keys that are not revoked."""
    page = await client.rest.get("keys", limit=limit, projectId=await client.project_id())
    name_of = await project_names(client)
    named = [each | {"project": name_of(each["projectId"])} for each in page["keys"]]
    print_page(page, as_json, lambda: print_columns(named, _KEY_COLUMNS))


@key.command()
@click.argument("name", metavar="KEY")
@client_command
async def revoke(client: AsyncClient, name: str, as_json: bool) -> None:
    """Revoke a key for good, by its name or id. Its sessions end with it."""
    named = await client.rest.get("keys", name=name, projectId=await client.project_id())
    ids = [each["id"] for each in named["keys"] if each["name"] == name] or [name]
    if len(ids) > 1:
        raise Failure(f'several keys are named "{name}"; give one of {", ".join(ids)}')
    revoked = await client.rest.request("DELETE", path_of("keys/{}", ids[0]))
    print_result(revoked, as_json, "Revoked")


@click.group()
def project() -> None:
    """Make, list and rename projects."""


@project.command("create")
@click.argument("name")
@client_command
async def create_project(client: AsyncClient, name: str, as_json: bool) -> None:
    """Make a project. It needs an admin key for all projects."""
    made = await client.rest.post("projects", name=name)
    print_result(made, as_json, f'Created the project "{name}", {made["id"]}')


@project.command("list")
@limit_option
@client_command
async def list_projects(client: AsyncClient, limit: int, as_json: bool) -> None:
    """List the projects that your key opens."""
    page = await client.rest.get("projects", limit=limit)
    print_page(page, as_json, lambda: print_columns(page["projects"], {"Name": "name", "Id": "id"}))


@project.command()
@click.argument("name")
@click.argument("new_name")
@client_command
async def rename(client: AsyncClient, name: str, new_name: str, as_json: bool) -> None:
    """Rename a project, given by its name or id."""
    named = (await client.rest.get("projects", name=name))["projects"]
    id_ = next((each["id"] for each in named if each["name"] == name), name)
    renamed = await client.rest.request(
        "PATCH", path_of("projects/{}", id_), body={"name": new_name}
    )
    print_result(renamed, as_json, f'Renamed it to "{new_name}"')


COMMANDS = [key, project]
