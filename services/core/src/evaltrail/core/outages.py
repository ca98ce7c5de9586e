"""The failures that pass, as opposed to bugs and damage."""

import errno

import asyncpg
import nats.errors
import nats.js.errors

from evaltrail.core.errors import Unavailable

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
