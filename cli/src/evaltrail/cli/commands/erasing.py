"""The command that finds a text everywhere, and erases what holds it."""

from collections import defaultdict
from typing import Any

import click

from evaltrail.cli.commands.options import Failure, client_command, yes_option
from evaltrail.cli.commands.shelves import project_names
from evaltrail.cli.output import confirm_erasure, print_json, print_table, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.wording import counted

_KINDS = ("items", "rows", "traces", "scores")
# A run or an exporter may copy the text while it is being erased.
_ROUNDS_MAX = 3
_IDS_PER_REQUEST = 100_000
_TRACES_PER_REQUEST = 500
_SHOWN_EVENTS = 50

Found = dict[str, list[Any]]


async def _search(client: AsyncClient, text: str) -> Found:
    found: Found = {kind: [] for kind in (*_KINDS, "events")}
    body = {"text": text, "projectId": await client.project_id()}
    while True:
        page = await client.rest.request("POST", "erasures:search", body=body, idempotency_key=None)
        for kind in found:
            found[kind] += page[kind]
        if not page["nextCursor"]:  # A trace's spans may be on several pages.
            found["traces"] = list({tuple(t.values()): t for t in found["traces"]}.values())
            return found
        body["cursor"] = page["nextCursor"]


async def _erase(client: AsyncClient, found: Found) -> None:
    by_route = defaultdict(list)
    for item in found["items"]:
        by_route[f"datasets/{item['datasetId']}/items:erase"].append(item["id"])
    for row in found["rows"]:
        by_route[f"experiments/{row['experimentId']}/rows:erase"].append(row["id"])
    for route, ids in by_route.items():
        for start in range(0, len(ids), _IDS_PER_REQUEST):
            await client.rest.post(route, ids=ids[start : start + _IDS_PER_REQUEST])
    by_project = defaultdict(list)
    for trace in found["traces"]:
        by_project["traces:erase", trace["projectId"]].append(trace["traceId"])
    for score in found["scores"]:
        by_project["trace-scores:erase", score["projectId"]].append(score["id"])
    for (route, project_id), ids in by_project.items():
        for start in range(0, len(ids), _TRACES_PER_REQUEST):
            some = ids[start : start + _TRACES_PER_REQUEST]
            await client.rest.post(route, projectId=project_id, ids=some)


def _in_words(found: Found) -> str:
    """What can be erased."""
    return ", ".join(counted(len(found[kind]), kind[:-1]) for kind in _KINDS if found[kind])


async def _tell_what_stays(client: AsyncClient, found: Found, as_json: bool) -> None:
    if not found["events"]:
        return
    say(
        f"It is also in {counted(len(found['events']), 'event')}, outside any item, row or trace."
        " This command does not erase those: see docs/erasure.md.",
        aside=as_json,
    )
    if not as_json:
        name_of, shown = await project_names(client), found["events"][:_SHOWN_EVENTS]
        print_table(
            ["Event", "Project", "About", "What"],
            [[e["id"], name_of(e["projectId"]), e["entityId"], e["summary"]] for e in shown],
        )
        if shown != found["events"]:
            say("With --json it lists them all.")


@click.command()
@click.argument("text", required=False)
@click.option("--dry-run", is_flag=True, help="Only show where it is.")
@yes_option
@client_command
async def erase(
    client: AsyncClient, text: str | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Erase every item, row and trace that holds a text, or ever held it.

    It lists the names, descriptions, prompts and messages that hold it too, which stay.
    Without TEXT it is asked for, which keeps it out of your shell's history.
    """
    text = text or click.prompt("The text to erase", err=True)
    found = await _search(client, text)
    if as_json:
        print_json(found)
    elif not _in_words(found):
        say("No item, row or trace holds that text.")
    else:
        name_of = await project_names(client)
        print_table(
            ["Kind", "In", "Id"],
            [
                *(["item", each["datasetName"], each["id"]] for each in found["items"]),
                *(["row", each["experimentName"], each["id"]] for each in found["rows"]),
                *(
                    ["trace", name_of(each["projectId"]), each["traceId"]]
                    for each in found["traces"]
                ),
                *(["score", name_of(each["projectId"]), each["id"]] for each in found["scores"]),
            ],
        )
    if dry_run or not _in_words(found):
        await _tell_what_stays(client, found, as_json)
        return
    confirm_erasure(_in_words(found), yes)
    for _ in range(_ROUNDS_MAX):
        await _erase(client, found)
        say(f"Erased {_in_words(found)}.", aside=as_json)
        found = await _search(client, text)
        if not _in_words(found):
            await _tell_what_stays(client, found, as_json)
            return
    raise Failure(f"something keeps writing that text, and it is in {_in_words(found)} again")


COMMANDS = [erase]
