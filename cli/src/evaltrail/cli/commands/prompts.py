"""Commands on saved prompts."""

from typing import Any, TextIO

import click

from evaltrail.cli.commands.options import TEXT_FILE, client_command, limit_option, read_json_file
from evaltrail.cli.commands.shelves import Columns, listing, print_columns
from evaltrail.cli.output import print_json, print_page, print_result, say, short_time
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import EvaltrailError

_COLUMNS: Columns = {
    "Prompt": "name",
    "Version": "version",
    "Labels": lambda each: ", ".join(each["labels"]),
    "Variables": lambda each: ", ".join(each["variables"]),
    "Saved (UTC)": lambda each: short_time(each["createdAt"]),
    "Message": "message",
}

messages_option = click.option(
    "--messages-file",
    "messages",
    type=TEXT_FILE,
    callback=read_json_file,
    help="A JSON array of chat messages, in place of a template.",
)


def reference_to(text: str) -> dict[str, Any]:
    """From NAME, NAME@LABEL or NAME@VERSION."""
    name, _, which = text.rpartition("@")
    if not name:
        return {"name": text}
    return (
        {"name": name, "version": int(which)}
        if which.isdecimal()
        else {"name": name, "label": which}
    )


async def _find(client: AsyncClient, text: str) -> Any:
    page = await client.rest.get(
        "prompts", **reference_to(text), projectId=await client.project_id(), limit=1
    )
    if not (text and page["prompts"]):
        raise EvaltrailError(f'there is no prompt "{text}"')
    return page["prompts"][0]


@click.group()
def prompt() -> None:
    """Save, read and label prompts. A PROMPT is NAME, NAME@LABEL or NAME@VERSION."""


@prompt.command()
@click.argument("name")
@click.argument("file", type=TEXT_FILE, required=False)
@messages_option
@click.option("--label", "labels", multiple=True, help="It moves here from another version.")
@click.option("--message", "-m", help="What changed.")
@client_command
async def save(client: AsyncClient, file: TextIO | None, as_json: bool, **fields: Any) -> None:
    """Save the template in FILE as the next version."""
    saved = await client.rest.post(
        "prompts", template=file and file.read(), projectId=await client.project_id(), **fields
    )
    print_result(saved, as_json, f'Saved version {saved["version"]} of "{saved["name"]}"')


@prompt.command()
@click.argument("wanted", metavar="PROMPT")
@client_command
async def show(client: AsyncClient, wanted: str, as_json: bool) -> None:
    """Print its text."""
    found = await _find(client, wanted)
    if as_json or "messages" in found:
        print_json(found if as_json else found["messages"])
    else:
        for line in found["template"].splitlines():
            say(line)


@prompt.command()
@click.argument("name")
@limit_option
@client_command
async def versions(client: AsyncClient, name: str, limit: int, as_json: bool) -> None:
    """List its versions, newest first."""
    found = await _find(client, name)
    page = await client.rest.get(
        "prompts", name=found["name"], projectId=found["projectId"], limit=limit
    )
    print_page(page, as_json, lambda: print_columns(page["prompts"], _COLUMNS))


@prompt.command("label")
@click.argument("wanted", metavar="PROMPT")
@click.argument("label")
@client_command
async def add_label(client: AsyncClient, wanted: str, label: str, as_json: bool) -> None:
    """Move LABEL to this version."""
    found = await _find(client, wanted)
    labelled = await client.rest.request(
        "PATCH", f"prompts/{found['id']}", body={"labels": [*found["labels"], label]}
    )
    print_result(labelled, as_json, f'"{label}" is version {found["version"]} of "{found["name"]}"')


@prompt.command()
@click.argument("wanted", metavar="PROMPT")
@client_command
async def delete(client: AsyncClient, wanted: str, as_json: bool) -> None:
    """Delete one version. Runs keep their copies."""
    found = await _find(client, wanted)
    deleted = await client.rest.request("DELETE", f"prompts/{found['id']}")
    print_result(deleted, as_json, f'Deleted version {found["version"]} of "{found["name"]}"')


COMMANDS = [listing("prompts", _COLUMNS), prompt]
