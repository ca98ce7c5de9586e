"""Commands on connections."""

import os
import uuid
from typing import Any

import click

from evaltrail.cli.commands.options import Failure, client_command, command_on, options, pairs
from evaltrail.cli.commands.shelves import add_delete, listing
from evaltrail.cli.output import brief, print_json, print_result, say
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import EvaltrailError, path_of

api_key_env_option = click.option(
    "--api-key-env", metavar="NAME", help="The environment variable that holds the provider's key."
)


def secret_in(variable: str | None) -> str | None:
    """Only from a variable that the user names, so that no money is spent unasked."""
    if variable and not os.environ.get(variable):
        raise Failure(f"the environment variable {variable} is not set")
    return os.environ[variable].strip() if variable else None


def _prices(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    try:
        return {
            model: dict(zip(("input", "output"), map(float, text.split(",")), strict=True))
            for model, text in pairs(context, option, given).items()
        }
    except ValueError:
        raise click.BadParameter(f"write it as {option.metavar}") from None


_settings = options(
    click.option("--base-url", "baseUrl", help="For openai, up to and with /v1."),
    api_key_env_option,
    click.option(
        "--header-env",
        multiple=True,
        metavar="HEADER=NAME",
        callback=pairs,
        help="A header to send, and the environment variable that holds its value.",
    ),
    click.option("--max-concurrency", "maxConcurrency", type=int, help="Across all runs."),
    click.option("--requests-per-minute", "requestsPerMinute", type=int, help="Across all runs."),
    click.option("--timeout", "timeoutSeconds", type=int, help="Seconds for a call. Default: 600."),
    click.option("--api-version", "apiVersion", help="For azure and anthropic."),
    click.option(
        "--price",
        "prices",
        multiple=True,
        metavar="MODEL=INPUT,OUTPUT",
        callback=_prices,
        help="US dollars for a million tokens, if the built-in table lacks the model.",
    ),
)


def _fields(api_key_env: str | None, header_env: dict[str, str], **others: Any) -> dict[str, Any]:
    headers = {header: secret_in(variable) for header, variable in header_env.items()}
    return {"apiKey": secret_in(api_key_env), "headers": headers, **others}


async def save_connection(client: AsyncClient, name: str, *, replace: bool, **fields: Any) -> Any:
    fields["projectId"] = await client.project_id()
    listed = await client.rest.get("connections", name=name, projectId=fields["projectId"])
    if not (replace and name and listed["connections"]):
        return await client.rest.post("connections", name=name, **fields)
    # The old one goes only once the new one has been accepted.
    new = await client.rest.post("connections", name=uuid.uuid4().hex, **fields)
    await client.rest.request("DELETE", path_of("connections/{}", listed["connections"][0]["id"]))
    return await client.rest.request(
        "PATCH", path_of("connections/{}", new["id"]), body={"name": name}
    )


async def connection_id(client: AsyncClient, wanted: str | None) -> str:
    """Without a name or an id, that of the only one."""
    if wanted:
        return await client.id_of("connection", wanted)
    saved = (await client.rest.get("connections", projectId=await client.project_id()))[
        "connections"
    ]
    if len(saved) == 1:
        return str(saved[0]["id"])
    if not saved:
        raise EvaltrailError("there is no connection yet: `evaltrail connect NAME --base-url URL`")
    raise EvaltrailError(f"choose a --connection: {', '.join(each['name'] for each in saved)}")


@click.command()
@click.argument("name")
@click.option(
    "--provider",
    type=click.Choice(["openai", "azure", "anthropic", "agent"]),
    help="Default: openai, which is any compatible server.",
)
@_settings
@click.option(
    "--replace",
    is_flag=True,
    help="Delete one of the same name. To keep its judges and schedules, use `connection set`.",
)
@client_command
async def connect(client: AsyncClient, name: str, as_json: bool, **given: Any) -> None:
    """Save a connection to a model provider, or to your own agent."""
    if not given["baseUrl"] and given["provider"] != "anthropic":
        raise click.UsageError("Missing option '--base-url'.")
    saved = await save_connection(client, name, **_fields(**given))
    print_result(saved, as_json, f'Saved connection "{name}" to {saved["baseUrl"]}')


@click.group()
def connection() -> None:
    """Test, change or delete a connection."""


@connection.command()
@click.argument("connection")
@click.option("--model", help="Required, except for an agent.")
@command_on("connection")
async def test(client: AsyncClient, route: str, model: str | None, as_json: bool) -> None:
    """Make one short call."""
    result = await client.rest.request(
        "POST", f"{route}:test", body={"model": model}, idempotency_key=None
    )
    if as_json:
        print_json(result)
    if not result["ok"]:
        raise Failure(result["error"])
    if not as_json:
        seconds = result["metrics"]["end"] - result["metrics"]["start"]
        say(f"It answered in {seconds:.2f} s: {brief(result['output'])}")


@connection.command("set")
@click.argument("connection")
@_settings
@command_on("connection")
async def change(client: AsyncClient, route: str, as_json: bool, **given: Any) -> None:
    """Change what is given. A limit of 0 removes it."""
    changed = await client.rest.request("PATCH", route, body=_fields(**given))
    print_result(changed, as_json, f'Saved connection "{changed["name"]}"')


add_delete(connection, "connection", "The runs that are using it fail.")

connections = listing(
    "connections",
    {
        "Connection": "name",
        "Provider": "provider",
        "Address": "baseUrl",
        "Concurrency": "maxConcurrency",
        "Per minute": "requestsPerMinute",
        "Id": "id",
    },
)

COMMANDS = [connect, connections, connection]
