"""Wires the experiment service together."""

from evaltrail.api.v1 import connection_pb2, experiment_pb2, run_pb2, work_pb2
from evaltrail.core.poller import Poller
from evaltrail.core.process import Process
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.catalog.service import CatalogService
from evaltrail.experiment.comparison.service import ComparisonService
from evaltrail.experiment.connections.projection import CONNECTIONS
from evaltrail.experiment.connections.service import ConnectionService
from evaltrail.experiment.gate.service import GateService
from evaltrail.experiment.projection import EXPERIMENT
from evaltrail.experiment.rows.reading import RowReader
from evaltrail.experiment.rows.writing import RowWriter
from evaltrail.experiment.runs import dispatcher
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.runs.service import RunService
from evaltrail.experiment.runs.work_service import WorkService
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.service import SummaryService


async def assemble(process: Process) -> None:
    settings, peers, server = process.settings, process.peers, process.server
    store = await process.open_store([CATALOG, EXPERIMENT, CONNECTIONS], [str(__package__)])
    queue = WorkQueue(process.nats, settings.nats_replicas)
    await queue.create()
    step = dispatcher.Dispatcher(store, queue, process.own_call).step
    dispatching = Poller("the work queue", step, dispatcher.INTERVAL_SECONDS)
    process.in_background(dispatching.run())

    measurements = MeasurementReader()
    server.add(
        experiment_pb2,
        "ExperimentService",
        CatalogService(store, peers),
        RowWriter(store),
        RowReader(store, measurements),
        SummaryService(store, measurements),
        ComparisonService(store, measurements),
        GateService(store, measurements),
    )
    server.add(connection_pb2, "ConnectionService", ConnectionService(store, settings.secrets_key))
    server.add(run_pb2, "RunService", RunService(store, peers, dispatching.hurry))
    server.add(work_pb2, "WorkService", WorkService(store, settings.secrets_key))
