"""What the demo does with a running stack."""

from contextlib import AsyncExitStack
from importlib.resources import as_file, files
from typing import Any, NamedTuple

import click

from evaltrail.cli.commands.connections import save_connection
from evaltrail.cli.commands.options import Failure
from evaltrail.cli.commands.runs import follow_run, require_completed
from evaltrail.cli.demo.agent import example_agent
from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.local import RunningStack
from evaltrail.sdk.report import print_summary
from evaltrail.sdk.transport import EvaltrailError, path_of

DATASET = "demo-support-tickets"
EXAMPLE_AGENT = "example-agent"
TEAMS = {
    "billing": "charges, invoices, receipts, payments, cards, prices, discounts and subscriptions",
    "shipping": "delivery, parcels, tracking, couriers, customs and orders that arrive late",
    "returns": "refunds, exchanges, sending items back, goods that are broken or the wrong size",
    "account": "passwords, login, email address, profile, privacy and verification codes",
    "technical": "errors, crashes, bugs, and a website or page that is slow or will not load",
}
_TEMPLATE = (
    "Route this ticket to a team. Reply with the team's name only.\n{}\nTicket: {{{{input}}}}"
)
PROMPTS = {
    "names-only": _TEMPLATE.format("\n".join(f"- {team}" for team in TEAMS)),
    "described": _TEMPLATE.format("\n".join(f"- {team}: {work}" for team, work in TEAMS.items())),
}


class RealModel(NamedTuple):
    base_url: str
    name: str
    api_key: str | None


class Tour:
    def __init__(self, model: RealModel | None) -> None:
        self._model = model

    async def give(self, stack: RunningStack) -> None:
        try:
            async with AsyncClient(stack.url, stack.admin_key, project="default") as client:
                base, new = await self._run_both(client, await self._import(client))
                summary = await client.summary(new["id"])
                link = await client.sign_in_link(client.link_to(summary).removeprefix(stack.url))
        except EvaltrailError as error:
            raise Failure(error) from None
        click.echo()
        print_summary(summary, new["name"], base["name"])
        click.echo(f"\nSee it again:  evaltrail compare {base['name']} {new['name']}")
        click.echo(f"In a browser:  {link}")
        click.echo("Who did what:  evaltrail audit\n")

    async def _import(self, client: AsyncClient) -> str:
        with as_file(files(str(__package__)) / "tickets.csv") as tickets:
            result = await client.import_file(DATASET, tickets, mode="upsert")
        click.echo(
            f'\nImported {result["imported"]} invented, model-labelled tickets as "{DATASET}".'
        )
        return str(result["datasetId"])

    async def _run_both(self, client: AsyncClient, dataset_id: str) -> list[Any]:
        async with AsyncExitStack() as cleanup:
            model = self._model
            if model is None:
                model = RealModel(
                    await cleanup.enter_async_context(example_agent()), EXAMPLE_AGENT, None
                )
                click.echo(
                    "The subject is an example agent that matches words, not a language model.\n"
                    "To use a real one, add --base-url and --model."
                )
            connection = await save_connection(
                client, "demo", baseUrl=model.base_url, apiKey=model.api_key, replace=True
            )
            # Neither the example agent nor a key given for the demo should outlive it.
            cleanup.push_async_callback(
                client.rest.request, "DELETE", path_of("connections/{}", connection["id"])
            )
            runs: list[Any] = []
            for name, template in PROMPTS.items():
                started = await client.rest.post(
                    "runs",
                    name=name,
                    datasetId=dataset_id,
                    connectionId=connection["id"],
                    model=model.name,
                    prompt={"template": template},
                    evaluators=[{"type": "exact_match"}],
                    baseExperimentId=runs[0]["id"] if runs else None,
                )
                runs.append(await follow_run(client, started))
                require_completed(runs[-1])
                click.echo(f'Ran the prompt "{name}".')
            return runs
