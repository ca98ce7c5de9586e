"""The command that a CI job ends with."""

import functools
import math
from pathlib import Path
from typing import Any

import click

from evaltrail.cli import gate_reports
from evaltrail.cli.commands.options import client_command, pairs
from evaltrail.cli.output import print_json, print_table, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.report import print_summary

EXIT_CODES = {"passed": 0, "failed": 1, "undecided": 2}
_report_path = click.Path(dir_okay=False, path_type=Path)


def _limits(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    try:
        limits = {name: float(value) for name, value in pairs(context, option, given).items()}
        if all(map(math.isfinite, limits.values())):
            return limits
    except ValueError:
        pass
    raise click.BadParameter("write it as SCORE=V, with a number such as 0.9")


@click.command()
@click.argument("experiment")
@click.option("--base", help="An experiment's name or id.")
@click.option("--base-branch", help="Default: GITHUB_BASE_REF, else main.")
@click.option("--no-base", is_flag=True, help="Judge the experiment alone.")
@click.option(
    "--min",
    "minimums",
    multiple=True,
    metavar="SCORE=V",
    callback=_limits,
    help="The worst average allowed.",
)
@click.option(
    "--max-drop",
    "max_drops",
    multiple=True,
    metavar="SCORE=V",
    callback=_limits,
    help="The largest drop allowed, significant or not.",
)
@click.option("--markdown", type=_report_path, help="Write a report for a pull request.")
@click.option("--junit", type=_report_path, help="Write the checks as JUnit XML.")
@functools.partial(client_command, error_exit_code=EXIT_CODES["undecided"])
async def gate(
    client: AsyncClient, markdown: Path | None, junit: Path | None, as_json: bool, **rules: Any
) -> None:
    """Decide whether a change may go in.

    Exits with 0 if it passed, 1 if it failed, and 2 if the gate could not judge.
    """
    decision = await client.gate(**rules)
    experiment, base = decision["experiment"], decision["base"]
    if markdown:
        markdown.write_text(
            gate_reports.markdown(decision, client.link_to(decision["summary"])), "utf-8"
        )
    if junit:
        junit.write_bytes(gate_reports.junit(decision))
    if as_json:
        print_json(decision)
    else:
        print_summary(decision["summary"], experiment["name"], base["name"] if base else None)
        say("")
        print_table(
            ["Check", "Outcome", "Finding"],
            ([c["name"], c["outcome"], c["message"]] for c in decision["checks"]),
        )
        say("")
        say(f"The gate {gate_reports.HEADLINES[decision['outcome']]}.")
    raise click.exceptions.Exit(EXIT_CODES[decision["outcome"]])


COMMANDS = [gate]
