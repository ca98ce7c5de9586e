"""Commands that start and look after the services."""

import asyncio
from pathlib import Path

import click

from evaltrail.cli.commands.connections import api_key_env_option, secret_in
from evaltrail.cli.commands.options import Failure, client_command, data_dir_option, json_option
from evaltrail.cli.output import print_json, print_result, print_table
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.local import DataDirectory

port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The gateway's port, or 0 for any free one. Default: 8700.",
)


@click.command()
@data_dir_option
@port_option
def up(data_dir: Path | None, port: int | None) -> None:
    """Run NATS, PostgreSQL and the services on this machine, until Ctrl-C."""
    from evaltrail.cli.local.stack import announce, run_stack, until_stopped

    run_stack(DataDirectory(data_dir), port, announce, until_stopped)


@click.command()
@data_dir_option
@port_option
@click.option("--base-url", help="An OpenAI-compatible server to use instead of the example agent.")
@click.option("--model", help="The model at --base-url.")
@api_key_env_option
@click.option("--exit", "exits", is_flag=True, help="Stop after the comparison.")
def demo(
    data_dir: Path | None,
    port: int | None,
    base_url: str | None,
    model: str | None,
    api_key_env: str | None,
    exits: bool,
) -> None:
    """Start the stack with a sample dataset, two runs and their comparison."""
    from evaltrail.cli.demo.tour import RealModel, Tour
    from evaltrail.cli.local.stack import announce, run_stack, until_stopped

    if bool(base_url) != bool(model) or (api_key_env and not base_url):
        raise click.UsageError("a real model needs both --base-url and --model")
    real = RealModel(base_url, model, secret_in(api_key_env)) if base_url and model else None
    tour, directory = Tour(real), DataDirectory(data_dir)
    if running := directory.running_stack():
        asyncio.run(tour.give(running))
    else:
        run_stack(directory, port, announce, tour.give, *([] if exits else [until_stopped]))


@click.command()
@data_dir_option
@json_option
def status(data_dir: Path | None, as_json: bool) -> None:
    """Show the local stack's addresses and processes."""
    directory = DataDirectory(data_dir)
    stack = directory.running_stack()
    if stack is None:
        raise Failure(f"Evaltrail is not running in {directory.path}. Start it with `evaltrail up`")
    if as_json:
        print_json({name: getattr(stack, name) for name in ("url", "grpc", "metrics", "processes")})
        return
    click.echo(f"Evaltrail is running at {stack.url}, with its data in {directory.path}\n")
    print_table(
        ["Process", "Pid", "gRPC", "Metrics"],
        (
            [name, pid, stack.grpc.get(name), stack.metrics.get(name)]
            for name, pid in stack.processes.items()
        ),
    )


@click.command()
@data_dir_option
@json_option
def rebuild(data_dir: Path | None, as_json: bool) -> None:
    """Make every table again from the log. The services keep answering meanwhile."""
    from evaltrail.cli.operator.rebuilding import rebuild_everything

    rebuild_everything(data_dir, as_json)


@click.command()
@click.option("--seal", "sealing", is_flag=True, help="Print a seal to keep elsewhere.")
@click.option("--against", metavar="SEAL", help="Check that the log still holds what was sealed.")
@data_dir_option
@json_option
def verify(sealing: bool, against: str | None, data_dir: Path | None, as_json: bool) -> None:
    """Check the log and the tables, and change nothing. The services keep answering meanwhile.

    Exits with 1 on damage, and with 2 if it could not check everything.
    """
    from evaltrail.cli.operator import seals, verifying

    try:
        sealed = {} if against is None else seals.read_seal(against)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--against") from None
    verifying.verify(data_dir, sealing, sealed, as_json)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@data_dir_option
@json_option
def backup(file: Path, data_dir: Path | None, as_json: bool) -> None:
    """Copy the whole log into FILE. The services keep answering meanwhile."""
    from evaltrail.cli.operator.backing_up import back_up

    back_up(file, data_dir, as_json)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_dir_option
@json_option
def restore(file: Path, data_dir: Path | None, as_json: bool) -> None:
    """Fill an empty stack from the backup FILE. It needs the data's secrets key."""
    from evaltrail.cli.operator.restoring import restore_from

    restore_from(file, data_dir, as_json)


@click.command()
@data_dir_option
@json_option
def rotate_secrets(data_dir: Path | None, as_json: bool) -> None:
    """Switch to a new secrets key, and seal every secret again with it.

    A stopped local stack gets a new secrets.key. Otherwise first restart every process with the
    new key as EVALTRAIL_SECRETS_KEY and the old as EVALTRAIL_PREVIOUS_SECRETS_KEY.
    """
    from evaltrail.cli.operator.rotating import rotate

    rotate(data_dir, as_json)


@click.command()
@client_command
async def link(client: AsyncClient, as_json: bool) -> None:
    """Print a link that signs a browser in with your key. It works once, within an hour."""
    url = await client.sign_in_link()
    print_result({"url": url}, as_json, url)


COMMANDS = [up, demo, status, link, rebuild, verify, rotate_secrets, backup, restore]
