"""Logs and metrics."""

import msgspec
import structlog
from prometheus_client import Counter, Gauge, Histogram

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

RPC_SECONDS = Histogram("evaltrail_rpc_seconds", "Time to answer an RPC", ["method", "code"])
APPENDS = Counter("evaltrail_journal_appends", "Envelopes appended", ["kind"])
CONFLICTS = Counter("evaltrail_journal_conflicts", "Commands that found the log ahead", ["kind"])
REPLAYED = Counter("evaltrail_journal_replayed", "Envelopes applied from the log", ["kind"])
FOLLOWER_LAG = Gauge("evaltrail_follower_lag", "Envelopes that the follower has yet to check")
HALTED = Gauge("evaltrail_halted_entities", "Entities halted by damage in the log")


def configure_logging(service: str, level: str) -> None:
    """One JSON object a line on standard output."""
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            lambda _logger, _level, event: {"service": service, **event},
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            lambda _logger, _level, event: msgspec.json.encode(event, enc_hook=repr),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(),
        cache_logger_on_first_use=True,
    )
