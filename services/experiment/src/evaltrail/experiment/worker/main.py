"""Wires the worker together."""

from evaltrail.core.process import Process
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.worker.consumer import Consumer
from evaltrail.experiment.worker.http import open_session
from evaltrail.experiment.worker.services import Services


async def assemble(process: Process) -> None:
    queue = WorkQueue(process.nats, process.settings.nats_replicas)
    services = Services(process.peers, process.settings.service_key)
    session = await process.closing.enter_async_context(open_session())
    process.in_background(Consumer(queue, services, session).run())
