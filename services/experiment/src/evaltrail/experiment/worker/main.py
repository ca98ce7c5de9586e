"""Wires the worker together."""

from evaltrail.core.outbound import open_session
from evaltrail.core.process import Process
from evaltrail.core.schemas.checking import Validator
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.worker.consumer import Consumer
from evaltrail.experiment.worker.lines import Lines
from evaltrail.experiment.worker.row_maker import Tools
from evaltrail.experiment.worker.services import Services


async def assemble(process: Process) -> None:
    queue = WorkQueue(process.nats, process.settings.nats_replicas)
    services, validator = Services(process.peers, process.own_call), Validator()
    process.closing.push_async_callback(validator.close)
    session = await process.closing.enter_async_context(open_session())
    process.in_background(
        Consumer(queue, Tools(services, session, Lines(services), validator)).run()
    )
