"""Wires the worker together."""

from evaltrail.core.process import Process
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.worker.consumer import Consumer
from evaltrail.experiment.worker.tools import open_tools


async def assemble(process: Process) -> None:
    queue = WorkQueue(process.nats, process.settings.nats_replicas)
    process.in_background(Consumer(queue, await open_tools(process)).run())
