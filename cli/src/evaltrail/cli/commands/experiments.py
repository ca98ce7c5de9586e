"""Commands on experiments and their rows."""

from pathlib import Path
from typing import Any

import click

from evaltrail.cli.commands.deleting import add_deleting
from evaltrail.cli.commands.options import Failure, client_command, command_on, limit_option, pairs
from evaltrail.cli.commands.shelves import listing
from evaltrail.cli.output import (
    brief,
    print_json,
    print_page,
    print_records,
    print_result,
    print_table,
    say,
    short_time,
)
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.report import print_summary
from evaltrail.sdk.transport import EvaltrailError, Unreachable
from evaltrail.sdk.wording import average_of, change_of, counted, number

experiment_argument = click.argument("experiment")
on_experiment = command_on("experiment")


experiments = listing(
    "experiments",
    {
        "Experiment": "name",
        "Rows": "rowCount",
        "Errors": "errorCount",
        "Branch": lambda each: (each["repoInfo"] or {}).get("branch"),
        "Created (UTC)": lambda each: short_time(each["createdAt"]),
        "Id": "id",
    },
)


def _with_any_error(row: Any) -> Any:
    of_scorers = (detail["error"] for detail in row["scoreDetails"].values() if "error" in detail)
    return {"error": "; ".join(of_scorers), **row}


def _outputs(rows: Any) -> str:
    return brief(" | ".join(brief(row.get("error") or row.get("output", "")) for row in rows))


@click.command()
@click.argument("base")
@click.argument("new")
@click.option(
    "--show",
    type=click.Choice(["regressed", "improved", "changed", "failed"]),
    default="regressed",
    show_default=True,
    help="Which cases to list.",
)
@click.option("--score", help="List the cases by this score alone.")
@click.option("--limit", default=5, type=click.IntRange(1), show_default=True)
@client_command
async def compare(
    client: AsyncClient, base: str, new: str, show: str, as_json: bool, **query: Any
) -> None:
    """Say whether NEW is better than BASE, how sure that is, and which cases moved."""
    page = await client.compare(base, new, filter=show, **query)
    (before, after), summary = page["experiments"], page["summaries"][1]
    if as_json:
        print_json({**summary, "cases": page["rows"]})
        return
    print_summary(summary, after["name"], before["name"])
    if page["rows"]:
        say("")
        say(f"{len(page['rows'])} of the {counted(page['total'], 'case')} that {show}:")
        print_table(
            ["Input", "Expected", before["name"], after["name"]],
            (
                [
                    brief(case.get("input", "")),
                    brief(case["results"][after["id"]][0].get("expected", "")),
                    *(_outputs(case["results"][each["id"]]) for each in (before, after)),
                ]
                for case in page["rows"]
            ),
        )


@click.group()
def experiment() -> None:
    """Look into one experiment."""


@experiment.command()
@experiment_argument
@client_command
async def summary(client: AsyncClient, experiment: str, as_json: bool) -> None:
    """Show its averages."""
    found = await client.experiment(experiment)
    result = await client.summary(found["id"])
    if as_json:
        print_json(result)
    else:
        print_summary(result, found["name"])


@experiment.command()
@experiment_argument
@click.option("--tag", multiple=True)
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", callback=pairs)
@click.option("--search", "-q", "q", help="Text to find, in any case.")
@click.option(
    "--errors/--no-errors", "hasError", default=None, help="Only rows with, or without, one."
)
@click.option("--score", help="Only rows with this score.")
@click.option("--min-score", "minScore", type=float)
@click.option("--max-score", "maxScore", type=float)
@click.option("--sort", help="A score or metric. With - before it, highest first.")
@limit_option
@on_experiment
async def rows(client: AsyncClient, route: str, as_json: bool, **query: Any) -> None:
    """List its rows."""
    page = await client.rest.get(f"{route}/rows", **query)
    fields = ("id", "input", "output", "expected", "scores", "error")
    print_page(page, as_json, lambda: print_records(map(_with_any_error, page["rows"]), *fields))


@experiment.command()
@experiment_argument
@click.option("--by", default="tag", show_default=True, help="tag, or metadata.KEY.")
@click.option("--base", help="Default: as for a summary.")
@on_experiment
async def breakdown(
    client: AsyncClient, route: str, by: str, base: str | None, as_json: bool
) -> None:
    """Show its scores for each tag, or for each value of a metadata key."""
    base_id = base and await client.id_of("experiment", base)
    result = await client.rest.get(f"{route}/breakdown", by=by, compareTo=base_id)
    if as_json:
        print_json(result)
        return
    if base_id := result["baseExperimentId"]:
        say(f'Against "{(await client.experiment(base_id))["name"]}"')
    print_table(
        [by, "Rows", "Score", "Average", "Change (95% interval)", "Verdict"],
        (
            [
                *("(none)" if group["value"] is None else brief(group["value"]), group["rowCount"]),
                *(score["name"], average_of(score, is_score=True), change_of(score, is_score=True)),
                score.get("verdict"),
            ]
            for group in result["groups"]
            for score in group["scores"]
        ),
    )
    if "stopReason" in result:
        say(f"The run {result['stopReason']}")
    if result["total"] > len(result["groups"]):
        say(f"These are the largest of {result['total']:,} groups.", aside=True)


@experiment.command()
@experiment_argument
@click.option("--score", help="Default: every score.")
@limit_option
@on_experiment
async def flips(client: AsyncClient, route: str, as_json: bool, **query: Any) -> None:
    """List the cases whose score differs between repetitions."""
    page = await client.rest.get(f"{route}/flips", **query)
    repetitions = (
        row for case in page["cases"] for rows in case["results"].values() for row in rows
    )
    print_page(page, as_json, lambda: print_records(repetitions, "input", "id", "output", "scores"))


@experiment.command()
@experiment_argument
@click.argument("score")
@click.option("--against", help="The reviewers' score. Default: feedback of the same name.")
@click.option("--threshold", type=float, help="A value at or above it is a pass. Default: 0.5.")
@on_experiment
async def agreement(client: AsyncClient, route: str, as_json: bool, **query: Any) -> None:
    """Show how well a judge's score agrees with reviewers."""
    result = await client.rest.get(f"{route}/agreement", **query)
    share, kappa = (
        number(result["agreement"], is_score=True),
        number(result["kappa"], is_score=False),
    )
    in_words = (
        f"They agree on {share} of {counted(result['count'], 'row')}; Cohen's kappa is {kappa}."
    )
    print_result(result, as_json, in_words if result["count"] else "No row has both scores.")


add_deleting(experiment, "experiment")


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@client_command
async def upload(client: AsyncClient, files: tuple[Path, ...], as_json: bool) -> None:
    """Send the results that `evaluate` left on disk. Default: all that wait for this server."""
    from evaltrail.sdk.outbox import Upload, outbox, waiting_files

    sent, refused = [], []
    for file in files or list(waiting_files(client.rest.url)):
        try:
            waiting = Upload.load(file)
            sent.append(await waiting.send(client.in_project(waiting.heading.project)))
        except Unreachable:
            raise
        except EvaltrailError as error:
            refused.append(f"{file}: {error}")
        else:
            file.unlink()
    left = len(list(outbox().glob("*.jsonl")))
    note = f" Still in {outbox()}: {counted(left, 'file')}." if left else ""
    print_result(
        {"experimentIds": sent}, as_json, f"Uploaded {counted(len(sent), 'experiment')}.{note}"
    )
    if refused:
        raise Failure("; ".join(refused))


COMMANDS = [experiments, experiment, compare, upload]
