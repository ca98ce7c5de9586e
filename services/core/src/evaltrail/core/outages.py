"""The failures that pass, as opposed to bugs and damage."""

import asyncpg
import nats.errors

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
