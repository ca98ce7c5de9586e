"""Commands on connections and runs."""

import contextlib
import os
from typing import Any, TextIO

import click
import msgspec

from evaltrail.cli.commands.options import Failure, client_command
from evaltrail.cli.output import print_json, print_result, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.git import repo_info
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.report import print_summary, printable
from evaltrail.sdk.transport import EvaltrailError, path_of

api_key_env_option = click.option(
    "--api-key-env", metavar="NAME", help="The environment variable that holds the provider's key."
)


def provider_key(variable: str | None) -> str | None:
    """Only from a variable that the user names, so that no money is spent unasked."""
    if variable and not os.environ.get(variable):
        raise Failure(f"the environment variable {variable} is not set")
    return os.environ[variable].strip() if variable else None


async def save_connection(
    client: AsyncClient, name: str, base_url: str, api_key: str | None, *, replace: bool
) -> Any:
    project_id = await client.project_id()
    if replace:
        for old in (await client.rest.get("connections", name=name, projectId=project_id))[
            "connections"
        ]:
            await client.rest.request("DELETE", path_of("connections/{}", old["id"]))
    return await client.rest.post(
        "connections", name=name, baseUrl=base_url, apiKey=api_key, projectId=project_id
    )


@click.command()
@click.argument("name")
@click.option("--base-url", required=True, help="An OpenAI-compatible server, up to and with /v1.")
@api_key_env_option
@click.option("--replace", is_flag=True, help="First delete a connection of the same name.")
@client_command
async def connect(
    client: AsyncClient,
    name: str,
    base_url: str,
    api_key_env: str | None,
    replace: bool,
    as_json: bool,
) -> None:
    """Save a connection to a model provider."""
    saved = await save_connection(
        client, name, base_url, provider_key(api_key_env), replace=replace
    )
    print_result(saved, as_json, f'Saved connection "{name}" to {base_url}')


async def follow_run(client: AsyncClient, run: Any) -> Any:
    """Show the run's progress, and return it once it has ended."""
    with progress_bar() as bar:
        task = bar.add_task(printable(run["name"]), total=run["progress"]["total"])
        async for run in client.watch_run(run["id"]):  # noqa: B020
            bar.update(task, completed=run["progress"]["evaluated"] + run["progress"]["failed"])
    return run


def require_completed(run: Any) -> None:
    if run["status"] != "completed":
        cause = f": {run['error']}" if run["error"] else ""
        raise Failure(f'the run "{run["name"]}" ended as {run["status"]}{cause}')


def _parameters(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    parameters: dict[str, object] = {}
    for pair in given:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE")
        parameters[name] = text
        with contextlib.suppress(msgspec.DecodeError):
            parameters[name] = msgspec.json.decode(text)
    return parameters


async def _connection_id(client: AsyncClient, wanted: str | None, project_id: str) -> str:
    listed = client.rest.pages("connections", "connections", projectId=project_id)
    saved = [connection async for connection in listed]
    chosen = [each for each in saved if wanted in (None, each["id"], each["name"])]
    if len(chosen) == 1:
        return str(chosen[0]["id"])
    if not saved:
        raise EvaltrailError("there is no connection yet: `evaltrail connect NAME --base-url URL`")
    raise EvaltrailError(f"choose a --connection: {', '.join(each['name'] for each in saved)}")


@click.command()
@click.option("--dataset", required=True, help="A dataset's name or id.")
@click.option("--dataset-version", help="Default: the newest.")
@click.option("--connection", help="A connection's name or id. Default: the only one.")
@click.option("--model", required=True)
@click.option("--prompt", help="A template such as 'Answer briefly: {{input}}'.")
@click.option(
    "--prompt-file", type=click.File(encoding="utf-8-sig"), help="A file with the template."
)
@click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parameters,
    help="A field for the provider, such as temperature=0.",
)
@click.option("--name", help="Default: the dataset's name and the run's number.")
@click.option(
    "--sample", type=click.IntRange(1), help="Run only this many items, chosen at random."
)
@click.option("--seed", default=0, help="Runs with one seed get the same sample.")
@click.option("--concurrency", type=click.IntRange(1), help="Model calls in flight. Default: 8.")
@click.option("--score/--no-score", default=True, help="Score by exact match. Default: yes.")
@click.option("--wait/--no-wait", default=True, help="The run goes on if you stop waiting.")
@client_command
async def run(
    client: AsyncClient, prompt: str | None, prompt_file: TextIO | None, as_json: bool, **given: Any
) -> None:
    """Run a dataset through a model on the server, and score the outputs."""
    if prompt and prompt_file:
        raise click.UsageError("give --prompt or --prompt-file, not both")
    template = prompt_file.read() if prompt_file else prompt
    dataset = await client.find("dataset", given["dataset"])
    started = await client.rest.post(
        "runs",
        datasetId=dataset["id"],
        datasetVersion=given["dataset_version"],
        connectionId=await _connection_id(client, given["connection"], dataset["projectId"]),
        repoInfo=repo_info(),
        prompt={"template": template} if template else None,
        evaluators=[{"type": "exact_match"}] if given["score"] else [],
        sample={"size": given["sample"], "seed": given["seed"]} if given["sample"] else None,
        **{field: given[field] for field in ("name", "model", "parameters", "concurrency")},
    )
    if not as_json:
        say(f'Started "{started["name"]}" on {started["progress"]["total"]:,} items')
    if not given["wait"]:
        if as_json:
            print_json(started)
        return
    ended = await follow_run(client, started)
    summary = await client.summary(ended["id"])
    if as_json:
        print_json({**ended, "summary": summary})
    elif summary["rowCount"]:
        print_summary(summary, ended["name"])
    require_completed(ended)


@click.command()
@click.argument("name", metavar="RUN")
@client_command
async def cancel(client: AsyncClient, name: str, as_json: bool) -> None:
    """Stop a run. The rows it has made stay."""
    found = await client.find("experiment", name)
    cancelled = await client.rest.post(path_of("runs/{}:cancel", found["id"]))
    print_result(cancelled, as_json, f'Cancelled "{cancelled["name"]}"')


COMMANDS = [connect, run, cancel]
