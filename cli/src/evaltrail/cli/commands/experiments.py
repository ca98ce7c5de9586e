"""Commands on experiments."""

import click

from evaltrail.cli.commands.options import client_command
from evaltrail.cli.output import print_json, print_table, short_time, show
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.report import render_summary


@click.command()
@click.option("--limit", default=50, type=click.IntRange(1), show_default=True)
@client_command
async def experiments(client: AsyncClient, limit: int, as_json: bool) -> None:
    """List experiments, newest first."""
    page = await client.rest.get("experiments", limit=limit, projectId=await client.project_id())
    if as_json:
        print_json(page)
    else:
        print_table(
            ["Experiment", "Rows", "Errors", "Created (UTC)", "Id"],
            (
                [
                    each["name"],
                    each["rowCount"],
                    each["errorCount"],
                    short_time(each["createdAt"]),
                    each["id"],
                ]
                for each in page["experiments"]
            ),
        )


@click.command()
@click.argument("base")
@click.argument("new")
@client_command
async def compare(client: AsyncClient, base: str, new: str, as_json: bool) -> None:
    """Say whether NEW is better than BASE, and how sure that is."""
    before, after = await client.find("experiment", base), await client.find("experiment", new)
    summary = await client.summary(after["id"], compare_to=before["id"])
    if as_json:
        print_json(summary)
    else:
        show(render_summary(summary, after["name"], before["name"]))


COMMANDS = [experiments, compare]
