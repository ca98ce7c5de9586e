"""The evaltrail command."""

import atexit
import gc
import io
import sys

import click

from evaltrail.cli.commands import (
    access,
    audit,
    connections,
    datasets,
    erasing,
    evaluators,
    experiments,
    files,
    gate,
    operating,
    prompts,
    runs,
    schedules,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="evaltrail")
def main() -> None:
    """Datasets and experiments for LLM applications, on a log you can audit and replay.

    Client commands use EVALTRAIL_URL and EVALTRAIL_API_KEY, else the local stack.
    """
    atexit.register(gc.freeze)  # Python's last collection takes a seventh of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack some of users' characters.
        sys.stdout.reconfigure(errors="backslashreplace")


for module in (
    operating,
    files,
    datasets,
    connections,
    prompts,
    evaluators,
    runs,
    schedules,
    experiments,
    gate,
    audit,
    access,
    erasing,
):
    for command in module.COMMANDS:
        main.add_command(command)
