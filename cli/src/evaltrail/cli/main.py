"""The evaltrail command."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Iterator

import click

# They are loaded in this order, until one has the command.
_MODULES = (
    *("serving", "datasets", "experiments", "runs", "gate", "files", "connections", "prompts"),
    *("evaluators", "schedules", "operating", "audit", "access", "erasing"),
)
# Importing makes many objects and no garbage. Python's default of 700 costs a tenth of a start.
_OBJECTS_PER_COLLECTION = 100_000


def _commands() -> Iterator[click.Command]:
    for name in _MODULES:
        yield from importlib.import_module(f"evaltrail.cli.commands.{name}").COMMANDS


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(str(command.name) for command in _commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        for command in _commands():
            self.add_command(command)  # Click suggests these for a mistyped name.
            if command.name == cmd_name:
                return command
        return None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="evaltrail")
def main() -> None:
    """Datasets and experiments for LLM applications, on a log you can audit and replay.

    Client commands use EVALTRAIL_URL and EVALTRAIL_API_KEY, else the local stack.
    """
    atexit.register(gc.freeze)  # Python's last collection takes a seventh of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack some of users' characters.
        sys.stdout.reconfigure(errors="backslashreplace")
