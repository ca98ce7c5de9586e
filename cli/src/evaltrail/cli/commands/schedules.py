"""Commands on schedules."""

import re
from typing import Any

import click

from evaltrail.cli.commands.connections import secret_in
from evaltrail.cli.commands.options import client_command, command_on, limit_option, options
from evaltrail.cli.commands.run_options import run_options, run_request
from evaltrail.cli.commands.runs import see_through, wait_option
from evaltrail.cli.commands.shelves import Columns, add_delete, listing, print_columns
from evaltrail.cli.output import print_json, print_page, print_result, say, short_time
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.wording import when

_UNITS = {"m": "minutes", "h": "hours", "d": "days"}


def _period(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    found = re.fullmatch(
        r"(\d{1,9}) ?(m|min|minutes?|h|hours?|d|days?)", (text or "").strip().lower()
    )
    if text and not found:
        raise click.BadParameter("write it like 30m, 6h or 1d")
    return found and {_UNITS[found[2][0]]: int(found[1])}


def _list(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [part for text in given for part in text.split(",")]


_times = options(
    click.option("--at", multiple=True, callback=_list, help="Times of day, such as 09:00,17:30."),
    click.option("--on", multiple=True, callback=_list, help="Days, such as mon,fri or 1,15."),
    click.option("--timezone", help="Of --at, such as Europe/Berlin. Default: UTC."),
    click.option("--every", callback=_period, help="A period in place of --at, such as 6h."),
)
_alerting = options(
    click.option(
        "--webhook-env", metavar="NAME", help="The variable that holds the alerts' address."
    ),
    click.option("--baseline", help="What slow drift is measured from. '' means the next run."),
)


def _times_in(given: dict[str, Any]) -> dict[str, Any]:
    days = [day.strip() for day in given["on"]]
    if (days or given["timezone"]) and not given["at"]:
        raise click.UsageError("--on and --timezone go with --at")
    at = {
        "times": given["at"],
        "daysOfWeek": [day for day in days if not day.isdecimal()],
        "daysOfMonth": [int(day) for day in days if day.isdecimal()],
        "timezone": given["timezone"],
    }
    return {"at": at if given["at"] else None, "every": given["every"]}


async def _save(
    client: AsyncClient, verb: str, route: str, given: dict[str, Any], **fields: Any
) -> None:
    body = {
        **_times_in(given),
        "name": given["name"],
        "webhookUrl": secret_in(given["webhook_env"]),
        "baselineExperimentId": given["baseline"]
        and await client.id_of("experiment", given["baseline"]),
    }
    saved = await client.rest.request(
        verb, route, body=body | {k: v for k, v in fields.items() if v is not None}
    )
    next_run = (
        f"next at {short_time(saved['nextRunAt'])} UTC" if saved["enabled"] else "switched off"
    )
    print_result(saved, given["as_json"], f'"{saved["name"]}" runs {when(saved)}; {next_run}')
    if "webhookSecret" in saved and not given["as_json"]:
        say(f"Its alerts are signed with this secret, shown only now: {saved['webhookSecret']}")


@click.group()
def schedule() -> None:
    """Run a dataset at set times or on a period, and hear when it gets worse."""


@schedule.command()
@click.argument("name")
@_times
@_alerting
@run_options
@client_command
async def add(client: AsyncClient, **given: Any) -> None:
    """Save a schedule. It takes the options of `evaltrail run`."""
    await _save(client, "POST", "schedules", given, run=await run_request(client, given))


@schedule.command("set")
@click.argument("schedule")
@click.option("--name")
@click.option("--enable/--disable", "enabled", default=None)
@_times
@_alerting
@click.option("--no-webhook", is_flag=True, help="Remove the alerts' address.")
@command_on("schedule")
async def change(client: AsyncClient, route: str, **given: Any) -> None:
    """Change what is given. New times replace the old times and days."""
    if given["no_webhook"] and given["webhook_env"]:
        raise click.UsageError("give --webhook-env or --no-webhook, not both")
    if given["at"] and not given["timezone"]:
        given["timezone"] = (await client.rest.get(route)).get("at", {}).get("timezone")
    removal = "" if given["no_webhook"] else None
    await _save(client, "PATCH", route, given, enabled=given["enabled"], webhookUrl=removal)


@schedule.command("set-run")
@click.argument("schedule")
@run_options
@command_on("schedule")
async def set_run(client: AsyncClient, route: str, as_json: bool, **given: Any) -> None:
    """Replace what it runs, whole. It takes the options of `evaltrail run`."""
    saved = await client.rest.request(
        "PATCH", route, body={"run": await run_request(client, given)}
    )
    print_result(saved, as_json, f'"{saved["name"]}" has its new run from its next firing on')


@schedule.command()
@_times
@click.option("--count", default=5, show_default=True)
@client_command
async def preview(client: AsyncClient, count: int, as_json: bool, **given: Any) -> None:
    """Tell when a schedule with these times would fire."""
    result = await client.rest.post("schedules:preview", count=count, **_times_in(given))
    if as_json:
        print_json(result)
        return
    for time in result["times"]:
        say(f"{short_time(time)} UTC")


@schedule.command()
@click.argument("schedule")
@wait_option
@command_on("schedule")
async def trigger(client: AsyncClient, route: str, wait: bool, as_json: bool) -> None:
    """Fire it now, alerts included."""
    run = await client.rest.post(f"{route}:trigger")
    await see_through(client, run, f'Started "{run["name"]}"', wait=wait, as_json=as_json)


def _outcome(firing: Any) -> str:
    found = "; ".join(each["message"] for each in firing["findings"])
    return found or ("no trouble" if firing["endedAt"] else "under way")


_FIRING_COLUMNS: Columns = {
    "Firing": "number",
    "Fired (UTC)": lambda each: short_time(each["firedAt"]),
    "Missed": lambda each: each["missedCount"] or None,
    "Run": "runId",
    "Outcome": _outcome,
    "Alert": lambda each: each["alert"] and (each["alert"]["error"] or each["alert"]["status"]),
}


@schedule.command()
@click.argument("schedule")
@limit_option
@command_on("schedule")
async def firings(client: AsyncClient, route: str, limit: int, as_json: bool) -> None:
    """List what came of each time that it fired."""
    page = await client.rest.get(f"{route}/firings", limit=limit)
    print_page(page, as_json, lambda: print_columns(page["firings"], _FIRING_COLUMNS))


add_delete(schedule, "schedule", "Its runs stay.")

schedules = listing(
    "schedules",
    {
        "Schedule": "name",
        "When": when,
        "Next (UTC)": lambda each: short_time(each["nextRunAt"]) or "off",
        "Last (UTC)": lambda each: short_time(each["lastRunAt"]),
        "Trouble": lambda each: each["lastError"] or ", ".join(each["troubles"]),
        "Id": "id",
    },
)

COMMANDS = [schedules, schedule]
