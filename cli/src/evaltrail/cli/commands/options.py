"""What the commands share."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click
import msgspec

from evaltrail.sdk.client import AsyncClient, Kind
from evaltrail.sdk.locating import locate
from evaltrail.sdk.report import printable
from evaltrail.sdk.transport import EvaltrailError

F = TypeVar("F", bound=Callable[..., Any])

TEXT_FILE = click.File(encoding="utf-8-sig")

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The local stack's directory. Default: EVALTRAIL_DATA_DIR, else your user data folder.",
)
limit_option = click.option("--limit", default=50, type=click.IntRange(1), show_default=True)
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Failure(click.ClickException):
    def __init__(self, message: object, exit_code: int = 1) -> None:
        super().__init__(printable(message))
        self.exit_code = exit_code  # type: ignore[misc]


def client_command(
    function: Callable[..., Coroutine[Any, Any, None]], error_exit_code: int = 1
) -> Callable[..., None]:
    """Give the function a client as its first argument, and the options of every client command."""

    async def run(data_dir: Path | None, project: str | None, arguments: dict[str, Any]) -> None:
        async with AsyncClient(*locate(data_dir=data_dir), project=project) as client:
            await function(client, **arguments)

    @click.option("--project", help="A project's name or id. Default: the key's.")
    @data_dir_option
    @json_option
    @functools.wraps(function)
    def command(data_dir: Path | None, project: str | None, **arguments: Any) -> None:
        try:
            asyncio.run(run(data_dir, project, arguments))
        except BrokenPipeError:
            raise  # Click ends quietly.
        except (EvaltrailError, OSError, UnicodeError) as error:
            raise Failure(error, error_exit_code) from None

    return command


def command_on(
    kind: Kind,
) -> Callable[[Callable[..., Coroutine[Any, Any, None]]], Callable[..., None]]:
    """For a client command with an argument named `kind`. The function gets that object's route."""

    def decorate(function: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
        @functools.wraps(function)
        async def command(client: AsyncClient, **arguments: Any) -> None:
            await function(client, await client.route_of(kind, arguments.pop(kind)), **arguments)

        return client_command(command)

    return decorate


def read_json_file(_context: click.Context, _option: click.Parameter, file: TextIO | None) -> Any:
    """A callback for an option that names a JSON file, which is passed on as it is written."""
    try:
        return file and msgspec.json.decode(file.read(), type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise click.BadParameter(f"it is not JSON in UTF-8: {error}") from None


def settings(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """A callback for an option like --param NAME=VALUE. A value is JSON, or else text."""
    result: dict[str, object] = {}
    for pair in given:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as {option.metavar}")
        result[name] = text
        with contextlib.suppress(msgspec.DecodeError):
            result[name] = msgspec.json.decode(text)
    return result


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Several options as one decorator."""
    return lambda function: functools.reduce(lambda f, add: add(f), reversed(decorators), function)


def pairs(
    _context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """A callback for an option like --map COLUMN=FIELD, whose left side may hold "=" too."""
    if any("=" not in pair for pair in given):
        raise click.BadParameter(f"write it as {option.metavar}")
    result = {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in given}
    if len(result) < len(set(given)):
        raise click.BadParameter("one name is given with two values")
    return result
