"""The evaltrail command."""

import click

from evaltrail.cli.commands import audit, datasets, experiments, operating, runs


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="evaltrail")
def main() -> None:
    """Datasets and experiments for LLM applications, on a log you can audit and replay.

    Client commands use EVALTRAIL_URL and EVALTRAIL_API_KEY, else the local stack.
    """


for module in (operating, datasets, runs, experiments, audit):
    for command in module.COMMANDS:
        main.add_command(command)
