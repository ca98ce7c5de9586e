"""The command that reads the audit trail."""

import click

from evaltrail.cli.commands.options import client_command, limit_option
from evaltrail.cli.output import print_json, print_table, short_time
from evaltrail.sdk.client import AsyncClient


@click.command()
@click.option("--entity", "entityId", help="The id of a dataset, experiment, key or the like.")
@click.option("--actor", help="A key's name or id.")
@click.option("--type", help="An event's name, such as ItemsImported.")
@click.option("--since", help="A time like 2027-01-04T09:00:00Z.")
@click.option("--until", help="A time like 2027-01-04T09:00:00Z.")
@limit_option
@client_command
async def audit(client: AsyncClient, as_json: bool, **query: object) -> None:
    """List changes, newest first."""
    page = await client.rest.get("audit", projectId=await client.project_id(), **query)
    if as_json:
        print_json(page)
    else:
        print_table(
            ["Time (UTC)", "Actor", "Entity", "Change"],
            (
                [
                    short_time(event["time"]),
                    event["actor"]["name"],
                    event["entityId"],
                    event["summary"],
                ]
                for event in page["events"]
            ),
        )


COMMANDS = [audit]
