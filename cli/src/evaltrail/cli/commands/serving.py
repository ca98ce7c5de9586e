"""The command that runs one service. It loads nothing that a client needs."""

import importlib

import click

SERVICES = {
    "gateway": "evaltrail.gateway.main",
    "dataset": "evaltrail.dataset.main",
    "experiment": "evaltrail.experiment.main",
    "worker": "evaltrail.experiment.worker.main",
    "scheduler": "evaltrail.scheduler.main",
    "trace": "evaltrail.trace.main",
}


@click.command()
@click.argument("service", type=click.Choice(list(SERVICES)))
def serve(service: str) -> None:
    """Run one service against your own NATS and PostgreSQL, configured by EVALTRAIL_*."""
    from evaltrail.core.errors import Fatal
    from evaltrail.core.process import run_service
    from evaltrail.core.settings import read_settings

    try:
        run_service(service, read_settings(), importlib.import_module(SERVICES[service]).assemble)
    except Fatal as error:
        raise click.ClickException(str(error)) from None


COMMANDS = [serve]
