"""The commands that read the audit trail."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from evaltrail.cli.commands.files import download, file_options
from evaltrail.cli.commands.options import Failure, client_command, limit_option, options
from evaltrail.cli.output import print_page, print_table, say, short_time
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import Unreachable, path_of

_POLL_SECONDS = 1

_who_and_what = options(
    click.option("--entity", "entityId", help="A dataset's or experiment's name, or any id."),
    click.option("--actor", help="A key's name or id."),
    click.option("--type", help="An event's name, such as ItemsImported."),
)
_filters = options(
    _who_and_what,
    click.option("--request", "requestId", help="A request's X-Request-Id."),
    click.option("--since", help="A time like 2027-01-04T09:00:00Z."),
    click.option("--until", help="A time like 2027-01-04T09:00:00Z."),
)


async def _by_ids(client: AsyncClient, query: dict[str, object]) -> dict[str, object]:
    """An id outranks a name, so that no name can hide another thing's events."""
    project_id, entity = await client.project_id(), query["entityId"]
    query = query | {"projectId": project_id}
    as_id = {"projectId": project_id, "entityId": entity, "limit": 1}
    if entity and not (await client.rest.get("audit", **as_id))["events"]:
        ids = [
            each["id"]
            for plural in ("datasets", "experiments")
            for each in (await client.rest.get(plural, name=entity, projectId=project_id))[plural]
        ]
        if len(ids) > 1:
            raise Failure(f'several things are named "{entity}"; give one of {", ".join(ids)}')
        query["entityId"] = ids[0] if ids else entity
    return query


def _cells(event: Any) -> list[str]:
    when, who = short_time(event["time"]), event["actor"]["name"]
    return [when, who, event["entityId"], event["summary"], event["id"]]


@click.command()
@_filters
@limit_option
@client_command
async def _listing(client: AsyncClient, as_json: bool, **query: object) -> None:
    page = await client.rest.get("audit", **await _by_ids(client, query))
    headers = ["Time (UTC)", "Actor", "Entity", "Change", "Event"]
    print_page(page, as_json, lambda: print_table(headers, map(_cells, page["events"])))


@click.group(invoke_without_command=True, params=_listing.params)
@click.pass_context
def audit(context: click.Context, /, **given: object) -> None:
    """List changes, newest first."""
    if context.invoked_subcommand is None:
        context.forward(_listing)
    elif any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in given):
        raise click.UsageError(f'put the options after "{context.invoked_subcommand}"')


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _lines(change: Any) -> Iterator[str]:
    yield " ".join(filter(None, (change["objectType"], change["id"], change.get("type"))))
    if change["erased"]:
        yield "  its values have been erased"
    for field in change["fields"]:
        yield f"  {field['name']}{': a secret, never shown' * field['secret']}"
        for sign, side in (("-", "before"), ("+", "after")):
            if side in field:
                yield f"    {sign} {_as_json(field[side])}"


@audit.command()
@click.argument("event_id")
@limit_option
@client_command
async def show(client: AsyncClient, event_id: str, limit: int, as_json: bool) -> None:
    """Show an event, with the values before and after it."""
    found = await client.rest.get(path_of("audit/{}", event_id), limit=limit)

    def in_words() -> None:
        event = found["event"]
        say(event["summary"])
        say(f"By {event['actor']['name']} ({event['actor']['id']}) at {event['time']}")
        if event["requestId"]:
            say(f"In the request {event['requestId']}")
        for name, value in found["details"].items():
            say(f"{name}: {_as_json(value)}")
        if found["erased"]:
            say("Some of what it held has since been erased.")
        for change in found["changes"]:
            for line in ("", *_lines(change)):
                say(line)

    print_page(found, as_json, in_words)


@audit.command()
@_filters
@click.option("--values", is_flag=True, help="Add a record for each field that was changed.")
@file_options
@client_command
async def export(
    client: AsyncClient, output: Path | None, format_: str | None, as_json: bool, **query: object
) -> None:
    """Write every event that matches to a file."""
    query = await _by_ids(client, query)
    await download(client, "audit/export", query, output, format_, as_json=as_json)


@audit.command()
@_who_and_what
@click.option("--from-start", is_flag=True, help="Begin at the first event, not at the next.")
@click.option("--cursor", help="Begin after this one, which --json printed.")
@client_command
async def follow(client: AsyncClient, from_start: bool, as_json: bool, **query: object) -> None:
    """Print events as they happen, each once, through any restart of the server."""
    query = await _by_ids(client, query) | {"onlyNew": not from_start}
    found = await client.rest.get("audit/feed", **query)
    say("Following the audit trail. Ctrl-C stops.", aside=True)
    while True:
        for entry in found.pop("entries", ()):
            if as_json:
                click.echo(_as_json(entry))
            else:
                say("  ".join(_cells(entry["event"])))
        if not found["hasMore"]:
            await asyncio.sleep(_POLL_SECONDS)
        with contextlib.suppress(Unreachable):
            found = await client.rest.get("audit/feed", **query | {"cursor": found["cursor"]})


COMMANDS = [audit]
