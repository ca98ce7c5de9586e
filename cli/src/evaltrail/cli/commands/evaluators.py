"""Commands on saved evaluators, and choosing a run's."""

from typing import Any, TextIO

import click

from evaltrail.cli.commands.connections import connection_id
from evaltrail.cli.commands.options import (
    TEXT_FILE,
    client_command,
    command_on,
    options,
    read_json_file,
    settings,
)
from evaltrail.cli.commands.shelves import add_delete, listing
from evaltrail.cli.output import print_result
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import EvaltrailError

_READY_CHECKS = ("exact_match", "contains", "numeric_tolerance", "json_match", "tool_call_match")
_READY_JUDGES = (
    "output_match",
    "output_completeness",
    "helpfulness",
    "toxicity",
    "groundedness",
    "pairwise_judge",
)
_TYPES = (*_READY_CHECKS, "regex", "json_schema", "llm_judge", *_READY_JUDGES)

parameters_option = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=settings,
    help="A field for the provider, such as temperature=0.",
)
evaluator_options = options(
    click.option(
        "--evaluator",
        "-e",
        multiple=True,
        help=f"A saved one's name, or one of {', '.join((*_READY_CHECKS, *_READY_JUDGES))}.",
    ),
    click.option("--judge-model", help="For the judges among those that are not saved."),
    click.option("--judge-connection", help="Theirs too. Default: the run's."),
)


async def chosen_evaluators(
    client: AsyncClient, given: dict[str, Any], default_connection_id: str
) -> dict[str, Any]:
    """The request's fields, from the values of `evaluator_options`."""
    ids, unsaved = [], []
    for wanted in given["evaluator"]:
        try:
            ids.append(await client.id_of("evaluator", wanted))
            continue
        except EvaltrailError as error:
            if error.status != 404 or wanted not in _TYPES:
                raise
        if wanted not in (*_READY_CHECKS, *_READY_JUDGES):
            raise click.UsageError(
                f"{wanted} needs settings; save it with `evaltrail evaluator add`"
            )
        unsaved.append({"type": wanted})
        if wanted in _READY_JUDGES:
            if not given["judge_model"]:
                raise click.UsageError(f"{wanted} is a judge, and needs a --judge-model")
            named = given["judge_connection"] or default_connection_id
            unsaved[-1] |= {
                "connectionId": await client.id_of("connection", named),
                "model": given["judge_model"],
            }
    return {"evaluatorIds": ids, "evaluators": unsaved}


_settings = options(
    click.option("--connection", help="For a judge. Default: the only one."),
    click.option("--model", help="For a judge."),
    click.option("--prompt", help="For a judge, with {{input}}, {{output}}, {{expected_output}}."),
    click.option("--prompt-file", type=TEXT_FILE, help="A file with that prompt."),
    parameters_option,
    click.option("--value", help="For contains. Default: the expected output."),
    click.option("--pattern", help="For regex."),
    click.option("--schema", type=TEXT_FILE, callback=read_json_file, help="For json_schema."),
    click.option("--tolerance", type=float, help="For numeric_tolerance."),
    click.option("--relative-tolerance", "relativeTolerance", type=float, help="As a share."),
    click.option("--ignore-case/--match-case", "ignoreCase", default=None),
    click.option("--in-order/--any-order", "inOrder", default=None, help="For tool_call_match."),
    click.option("--lower-is-better/--higher-is-better", "lowerIsBetter", default=None),
)


def template_in(prompt: str | None, prompt_file: TextIO | None) -> str | None:
    if prompt and prompt_file:
        raise click.UsageError("give --prompt or --prompt-file, not both")
    return prompt_file.read() if prompt_file else prompt


async def _save(client: AsyncClient, verb: str, route: str, as_json: bool, **fields: Any) -> None:
    fields["prompt"] = template_in(fields["prompt"], fields.pop("prompt_file"))
    fields["parameters"] = fields["parameters"] or None
    if (wanted := fields.pop("connection")) or (verb == "POST" and fields["model"]):
        fields["connectionId"] = await connection_id(client, wanted)
    saved = await client.rest.request(verb, route, body=fields)
    print_result(saved, as_json, f'Saved version {saved["version"]} of "{saved["name"]}"')


@click.group()
def evaluator() -> None:
    """Save, change or delete an evaluator."""


@evaluator.command()
@click.argument("name")
@click.option("--type", required=True, type=click.Choice(_TYPES))
@_settings
@client_command
async def add(client: AsyncClient, **given: Any) -> None:
    """Save an evaluator. Its score takes its NAME."""
    await _save(client, "POST", "evaluators", projectId=await client.project_id(), **given)


@evaluator.command("set")
@click.argument("evaluator")
@_settings
@command_on("evaluator")
async def change(client: AsyncClient, route: str, **given: Any) -> None:
    """Change what is given, which makes its next version."""
    await _save(client, "PATCH", route, **given)


add_delete(evaluator, "evaluator", "Runs keep their copies.")

evaluators = listing(
    "evaluators",
    {"Evaluator": "name", "Type": "type", "Version": "version", "Model": "model", "Id": "id"},
)

COMMANDS = [evaluators, evaluator]
