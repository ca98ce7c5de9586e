"""The failures that pass, as opposed to bugs and damage."""

import errno
import math
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import asyncpg
import nats.errors
import nats.js.errors
import tenacity

from evaltrail.core.errors import Unavailable

P = ParamSpec("P")
T = TypeVar("T")

SCHEMA_GONE = (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError)

OUTAGES = (
    Unavailable,
    OSError,  # Timeouts too.
    nats.errors.Error,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,  # What a connection that the server has ended raises at first.
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.LockNotAvailableError,
    asyncpg.TransactionRollbackError,
    *SCHEMA_GONE,
)

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The account's, the server's and the store's limits. A stream's own has no code to itself.
_NATS_IS_FULL = (10002, 10023, 10047)
_NATS_SAYS_FULL = ("maximum bytes exceeded", "no space left")


def outlasting(
    seconds_max: float = math.inf, pause_seconds: float = 0.5
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A decorator that tries again through an outage."""
    return tenacity.retry(
        retry=tenacity.retry_if_exception_type(OUTAGES),
        wait=tenacity.wait_fixed(pause_seconds),
        stop=tenacity.stop_after_delay(seconds_max),
        reraise=True,
    )


def what_is_full(error: Exception) -> str | None:
    match error:
        case asyncpg.DiskFullError():
            return "the database's disk"
        case OSError() if error.errno in _NO_SPACE:
            return "the server's disk for temporary files"
        case nats.js.errors.APIError() if error.err_code in _NATS_IS_FULL or any(
            words in (error.description or "") for words in _NATS_SAYS_FULL
        ):
            return "the log's storage in NATS"
    return None
