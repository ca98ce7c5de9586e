"""Pools of connections to a service's own schema."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

from evaltrail.core.errors import Fatal
from evaltrail.core.settings import Settings
from evaltrail.core.store.sql import Db

if TYPE_CHECKING:
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Pool = asyncpg.Pool

CONNECT_SECONDS_MAX = 5


def create_pool(
    settings: Settings,
    schema: str,
    size: int,
    prepare: Callable[[Db], Awaitable[None]],
    plans: str = "auto",
) -> Pool:
    """A pool that connects when first used, and awaits `prepare` on each new connection."""
    if not settings.database_url:
        raise Fatal("EVALTRAIL_DATABASE_URL is not set")

    async def initialise(db: Any) -> None:
        # A pooler can be told to drop the settings below. The services would then share tables.
        if await db.fetchval("SHOW search_path") != schema:
            raise Fatal("EVALTRAIL_DATABASE_URL leads to a pooler; give PostgreSQL's own address")
        await prepare(db)

    async def leave_as_it_is(_db: Any) -> None:
        """Nothing here changes a session's state, so the usual reset would waste a round trip."""

    return asyncpg.create_pool(
        settings.database_url,
        min_size=0,
        max_size=size,
        max_inactive_connection_lifetime=0,
        max_queries=1 << 62,
        timeout=CONNECT_SECONDS_MAX,
        init=initialise,
        reset=leave_as_it_is,
        server_settings={
            "application_name": f"evaltrail-{schema}",
            "search_path": schema,
            # The log is the durable copy, and the follower restores commits that a crash loses.
            "synchronous_commit": "off",
            "default_transaction_isolation": "read committed",
            "idle_in_transaction_session_timeout": f"{settings.stall_seconds}s",
            "lock_timeout": f"{settings.stall_seconds + 10}s",
            # Tables outgrow their statistics in seconds, and a plan for an empty one scans.
            "enable_seqscan": "off",
            "enable_bitmapscan": "off",
            "plan_cache_mode": plans,
            "jit": "off",
            "work_mem": "32MB",
        },
    )
