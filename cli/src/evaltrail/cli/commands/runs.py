"""Commands on runs."""

from typing import Any

import click

from evaltrail.cli.commands.evaluators import chosen_evaluators, evaluator_options
from evaltrail.cli.commands.options import Failure, client_command
from evaltrail.cli.commands.run_options import max_cost_option, run_options, run_request
from evaltrail.cli.commands.shelves import listing
from evaltrail.cli.output import print_json, print_result, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.git import repo_info
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.report import print_summary, printable
from evaltrail.sdk.wording import counted, number

run_argument = click.argument("name", metavar="RUN")
wait_option = click.option(
    "--wait/--no-wait", default=True, help="The run goes on if you stop waiting."
)


def _rows_done(run: Any) -> int:
    return int(run["progress"]["evaluated"] + run["progress"]["failed"])


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${number(amount, is_score=False)}"


async def follow_run(client: AsyncClient, run: Any) -> Any:
    """Show the run's progress, and return it once it has ended."""
    warning = None
    with progress_bar() as bar:
        task = bar.add_task(printable(run["name"]), total=run["progress"]["total"])
        async for run in client.watch_run(run["id"]):  # noqa: B020
            bar.update(task, completed=_rows_done(run))
            if run.get("warning", warning) != warning:
                say(warning := run["warning"], aside=True)
    return run


def require_completed(run: Any) -> None:
    if run["status"] != "completed":
        cause = f": {run['error']}" if run["error"] else ""
        raise Failure(f'the run "{run["name"]}" ended as {run["status"]}{cause}')


async def see_through(
    client: AsyncClient, run: Any, in_words: str, *, wait: bool, as_json: bool
) -> None:
    if not (wait and as_json):
        print_result(run, as_json, in_words)
    if not wait:
        return
    ended = await follow_run(client, run)
    summary = await client.summary(ended["id"])
    if as_json:
        print_json({**ended, "summary": summary})
    elif summary["rowCount"]:
        base_id = ended["baseExperimentId"] and summary["baseExperimentId"]
        base = await client.experiment(base_id) if base_id else None
        print_summary(summary, ended["name"], base["name"] if base else None)
        if summary["errorCount"] or any(score["errors"] for score in summary["scores"]):
            say(f"To see the errors: evaltrail experiment rows {ended['id']} --errors")
        if ended["reusedOutputs"]:
            say(f"Reused {counted(ended['reusedOutputs'], 'output')}")
        if ended["cost"]:
            say(f"Spent {_dollars(ended['cost'])}")
    require_completed(ended)


def _print_plan(plan: Any, as_json: bool) -> None:
    cost = plan["estimatedCost"]
    print_result(
        plan,
        as_json,
        f"{counted(plan['itemCount'], 'item')} of version {plan['datasetVersion']}:"
        f" {counted(plan['plannedCalls'], 'call')},"
        f" for {'an unknown cost' if cost is None else f'about {_dollars(cost)}'}",
    )
    for warning in () if as_json else plan["warnings"]:
        say(f"Note: {warning}")
    if plan["problems"]:
        raise Failure("; ".join(plan["problems"]))


@click.command()
@run_options
@click.option("--name", help="Default: the dataset's name and the run's number.")
@click.option("--dry-run", is_flag=True, help="Only tell what it would call and cost.")
@wait_option
@client_command
async def run(client: AsyncClient, wait: bool, as_json: bool, **given: Any) -> None:
    """Run a dataset through a model or an agent on the server, and score the outputs."""
    request = await run_request(client, given) | {"name": given["name"], "repoInfo": repo_info()}
    if given["dry_run"]:
        _print_plan(await client.rest.post("runs:preflight", **request), as_json)
        return
    started = await client.rest.post("runs", **request)
    items = counted(started["progress"]["total"] // started["repetitions"], "item")
    in_words = f'Started "{started["name"]}" on {items}'
    await see_through(client, started, in_words, wait=wait, as_json=as_json)


async def _route(client: AsyncClient, name: str) -> str:
    return f"runs/{await client.id_of('experiment', name)}"


@click.command()
@run_argument
@client_command
async def watch(client: AsyncClient, name: str, as_json: bool) -> None:
    """Wait for a run, and show its results."""
    found = await client.rest.get(await _route(client, name))
    in_words = f'"{found["name"]}" is {found["status"]}'
    await see_through(client, found, in_words, wait=True, as_json=as_json)


@click.command()
@run_argument
@client_command
async def cancel(client: AsyncClient, name: str, as_json: bool) -> None:
    """Stop a run. The rows it has made stay."""
    cancelled = await client.rest.post(f"{await _route(client, name)}:cancel")
    print_result(cancelled, as_json, f'Cancelled "{cancelled["name"]}"')


@click.command()
@run_argument
@max_cost_option
@wait_option
@client_command
async def retry(client: AsyncClient, name: str, wait: bool, as_json: bool, **given: Any) -> None:
    """Redo only the failed and the missing work of a run."""
    again = await client.rest.post(f"{await _route(client, name)}:retry", **given)
    await see_through(client, again, f'Retrying "{again["name"]}"', wait=wait, as_json=as_json)


@click.command()
@run_argument
@evaluator_options
@click.option("--base", help="The experiment that a pairwise judge compares with.")
@max_cost_option
@wait_option
@client_command
async def rescore(client: AsyncClient, name: str, wait: bool, as_json: bool, **given: Any) -> None:
    """Score a run's outputs with further or changed evaluators. Nothing is generated."""
    route = await _route(client, name)
    found = await client.rest.get(route)
    fields = await chosen_evaluators(
        client.in_project(found["projectId"]), given, found["connectionId"]
    )
    fields["baseExperimentId"] = given["base"] and await client.id_of("experiment", given["base"])
    again = await client.rest.post(f"{route}:rescore", maxCost=given["maxCost"], **fields)
    await see_through(client, again, f'Rescoring "{again["name"]}"', wait=wait, as_json=as_json)


runs = listing(
    "runs",
    {
        "Run": "name",
        "Status": lambda each: "stopped early" if each["stopReason"] else each["status"],
        "Rows": lambda each: f"{_rows_done(each):,} of {each['progress']['total']:,}",
        "Errors": lambda each: each["progress"]["failed"],
        "Model": "model",
        "Cost": lambda each: _dollars(each["cost"]) if each["cost"] else None,
        "Id": "id",
    },
)

COMMANDS = [run, runs, watch, cancel, retry, rescore]
