"""Wires the trace service together."""

from datetime import timedelta

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from evaltrail.api.v1 import erasure_pb2, trace_pb2
from evaltrail.api.v1.options_pb2 import ROLE_EDITOR
from evaltrail.core.chores import Chore
from evaltrail.core.poller import Poller
from evaltrail.core.process import Process
from evaltrail.trace.collecting import Collecting
from evaltrail.trace.erasure.finding import Finder
from evaltrail.trace.erasure.service import TraceErasure
from evaltrail.trace.erasure.sweeper import Sweeper
from evaltrail.trace.intake import Intake
from evaltrail.trace.live import LiveScoring
from evaltrail.trace.receiver import Receiver
from evaltrail.trace.scores import SCORES
from evaltrail.trace.service import TraceService
from evaltrail.trace.sql import SQL
from evaltrail.trace.stories import STORIES
from evaltrail.trace.stream import SpanStream

EXPIRY_INTERVAL_SECONDS = 5
LIVE_INTERVAL_SECONDS = 1
LIVE_PROJECTS_AT_ONCE = 8
PROJECTIONS = [SCORES]


async def assemble(process: Process) -> None:
    settings, peers = process.settings, process.peers
    store = await process.open_store(PROJECTIONS, [str(__package__)], stories=STORIES)
    stream = SpanStream(process.nats, settings.stall_seconds)
    retention = timedelta(days=settings.trace_retention_days)
    await stream.declare(settings.nats_replicas, max_age=retention.total_seconds())
    intake = Intake(store, stream, retention)
    live = Chore(
        "live evaluators",
        lambda: store.fetch(SQL["list_unjudged_projects"]),
        LiveScoring(store, peers, process.own_call).catch_up,
        LIVE_INTERVAL_SECONDS,
        LIVE_PROJECTS_AT_ONCE,
    )
    expiry = Poller("old traces", intake.expire, EXPIRY_INTERVAL_SECONDS)
    eraser, sweeper = process.eraser_for(store), Sweeper(store, stream, intake)
    erasure = TraceErasure(store, eraser, stream, intake, sweeper)
    for work in (intake, live, expiry, sweeper, erasure.late_scores(process.own_call)):
        process.in_background(work.run())
    traces = TraceService(store, intake, peers)
    process.server.add(trace_pb2, "TraceService", traces, Collecting(traces, peers), erasure)
    process.server.add(erasure_pb2, "FinderService", Finder(store, eraser, stream, sweeper))
    process.server.add(trace_service_pb2, "TraceService", Receiver(intake), role=ROLE_EDITOR)
