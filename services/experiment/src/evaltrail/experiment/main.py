"""Wires the experiment service together."""

from evaltrail.api.v1 import (
    connection_pb2,
    erasure_pb2,
    evaluator_pb2,
    experiment_pb2,
    prompt_pb2,
    run_pb2,
    work_pb2,
)
from evaltrail.core.exports.recording import EXPORTS
from evaltrail.core.process import Process
from evaltrail.core.store.disposal import Disposal
from evaltrail.events.v1.experiment_pb2 import ExperimentErased
from evaltrail.experiment.catalog.deleting import Deleting
from evaltrail.experiment.catalog.projection import CATALOG
from evaltrail.experiment.catalog.service import CatalogService
from evaltrail.experiment.comparison.service import ComparisonService
from evaltrail.experiment.connections.projection import CONNECTIONS
from evaltrail.experiment.connections.resealing import SealedConnections
from evaltrail.experiment.connections.service import ConnectionService
from evaltrail.experiment.connections.stored import Vault
from evaltrail.experiment.erasure.retention import expiring
from evaltrail.experiment.erasure.service import RowErasure
from evaltrail.experiment.evaluators.live_service import LiveService
from evaltrail.experiment.evaluators.projection import EVALUATORS
from evaltrail.experiment.evaluators.service import EvaluatorService
from evaltrail.experiment.gate.service import GateService
from evaltrail.experiment.permits.service import PermitService
from evaltrail.experiment.projection import EXPERIMENT
from evaltrail.experiment.prompts.projection import PROMPTS
from evaltrail.experiment.prompts.service import PromptService
from evaltrail.experiment.rows.reading import RowReader
from evaltrail.experiment.rows.writing import RowWriter
from evaltrail.experiment.runs.dispatcher import Dispatcher
from evaltrail.experiment.runs.planning import Planner
from evaltrail.experiment.runs.queue import WorkQueue
from evaltrail.experiment.runs.reopening import Reopening
from evaltrail.experiment.runs.service import RunService
from evaltrail.experiment.runs.tasks import TaskService
from evaltrail.experiment.runs.work_service import WorkService
from evaltrail.experiment.stories import STORIES
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.service import SummaryService
from evaltrail.experiment.worker.tools import open_tools

PROJECTIONS = [CATALOG, EXPERIMENT, CONNECTIONS, PROMPTS, EVALUATORS, EXPORTS]


async def assemble(process: Process) -> None:
    settings, peers, server = process.settings, process.peers, process.server
    store = await process.open_store(PROJECTIONS, [str(__package__)], stories=STORIES)
    queue = WorkQueue(process.nats, settings.nats_replicas)
    await queue.create()
    dispatcher = Dispatcher(store, queue, process.own_call)
    process.in_background(dispatcher.run())
    tools, vault = await open_tools(process), Vault(process.keyring.secrets)
    process.resealing.keepers.append(SealedConnections(store, vault, process.own_call))
    measurements, evaluators = MeasurementReader(), EvaluatorService(store, tools.validator)
    planner = Planner(store, peers, evaluators, measurements)
    eraser = process.eraser_for(store)
    disposal = Disposal(
        process, store, eraser, catalog=CATALOG.kind, kind=EXPERIMENT.kind, erased=ExperimentErased
    )
    deleting, erasure = Deleting(store, disposal), RowErasure(store, eraser)
    process.in_background(expiring(store, process.own_call, deleting.expire).run())

    server.add(erasure_pb2, "FinderService", erasure)
    server.add(
        experiment_pb2,
        "ExperimentService",
        CatalogService(store, peers),
        deleting,
        erasure,
        RowWriter(store),
        RowReader(store, measurements),
        SummaryService(store, measurements),
        ComparisonService(store, measurements),
        GateService(store, measurements),
    )
    server.add(connection_pb2, "ConnectionService", ConnectionService(store, vault, tools.session))
    server.add(prompt_pb2, "PromptService", PromptService(store))
    server.add(evaluator_pb2, "EvaluatorService", evaluators, LiveService(store, vault, tools))
    server.add(
        run_pb2,
        "RunService",
        RunService(store, peers, planner, dispatcher),
        Reopening(store, planner, dispatcher),
    )
    server.add(
        work_pb2,
        "WorkService",
        WorkService(store, vault, measurements),
        TaskService(store, peers, measurements),
        PermitService(store),
    )
