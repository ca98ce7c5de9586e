"""The options that say what a run does, and the request that they make."""

import math
from typing import Any

import click

from evaltrail.cli.commands.connections import connection_id
from evaltrail.cli.commands.evaluators import (
    chosen_evaluators,
    evaluator_options,
    parameters_option,
    template_in,
)
from evaltrail.cli.commands.options import TEXT_FILE, options
from evaltrail.cli.commands.prompts import messages_option, reference_to
from evaltrail.sdk.client import AsyncClient


def _dollars(
    _context: click.Context, _option: click.Parameter, amount: float | None
) -> float | None:
    if amount is not None and not math.isfinite(amount):  # JSON would send it as no limit.
        raise click.BadParameter("it must be a number")
    return amount


max_cost_option = click.option(
    "--max-cost",
    "maxCost",
    type=float,
    callback=_dollars,
    help="Stop before the run has spent more US dollars.",
)
run_options = options(
    click.option("--dataset", required=True, help="A dataset's name or id."),
    click.option("--dataset-version", "datasetVersion", help="Default: the newest."),
    click.option("--tag", multiple=True, help="Run only the items with this tag."),
    click.option("--sample", type=click.IntRange(1), help="Run only this many, chosen at random."),
    click.option("--seed", default=0, help="Runs with one seed get the same sample and order."),
    click.option("--connection", help="A connection's name or id. Default: the only one."),
    click.option("--model", help="Required, except for an agent."),
    parameters_option,
    click.option("--prompt", help="A template such as 'Answer briefly: {{input}}'."),
    click.option("--prompt-file", type=TEXT_FILE, help="A file with the template."),
    messages_option,
    click.option("--saved-prompt", metavar="NAME[@LABEL|@VERSION]"),
    click.option("--send-metadata", "sendMetadata", multiple=True, help="A key for an agent."),
    evaluator_options,
    click.option("--score/--no-score", default=True, help="Without -e, score by exact match."),
    click.option("--repetitions", type=click.IntRange(1), help="Rows for each item. Default: 1."),
    click.option("--concurrency", type=click.IntRange(1), help="Calls in flight. Default: 8."),
    click.option("--base", help="The experiment to compare with."),
    max_cost_option,
    click.option(
        "--reuse-outputs", "reuseOutputs", is_flag=True, help="Repeat no call of an earlier run."
    ),
    click.option("--stop-early", metavar="SCORE", help="Stop once its verdict is settled."),
)
_PASSED_ON = (
    *("datasetVersion", "tag", "model", "parameters", "sendMetadata"),
    *("repetitions", "concurrency", "maxCost", "reuseOutputs"),
)


async def run_request(client: AsyncClient, given: dict[str, Any]) -> dict[str, Any]:
    dataset = await client.find("dataset", given["dataset"])
    client = client.in_project(dataset["projectId"])
    template = template_in(given["prompt"], given["prompt_file"])
    prompt = reference_to(given["saved_prompt"]) if given["saved_prompt"] else {}
    prompt |= {"template": template, "messages": given["messages"]}
    connection, seed = await connection_id(client, given["connection"]), given["seed"]
    scoring = await chosen_evaluators(client, given, connection)
    if given["score"] and not given["evaluator"]:
        scoring["evaluators"] = [{"type": "exact_match"}]
    return {
        "datasetId": dataset["id"],
        "connectionId": connection,
        "prompt": prompt,
        "sample": given["sample"] and {"size": given["sample"], "seed": seed},
        "baseExperimentId": given["base"] and await client.id_of("experiment", given["base"]),
        "stopEarly": given["stop_early"] and {"score": given["stop_early"], "seed": seed},
        **scoring,
        **{field: given[field] for field in _PASSED_ON},
    }
