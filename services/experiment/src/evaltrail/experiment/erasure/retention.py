"""Deleting the experiments that have outlived their project's retention."""

import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from asyncpg import Record

from evaltrail.api.v1.access_pb2 import Project
from evaltrail.core.chores import Chore
from evaltrail.core.errors import NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.experiment.sql import SQL

INTERVAL_SECONDS = 5


def kept_since(project: Project) -> datetime | None:
    days = project.retention_days
    return datetime.now(UTC) - timedelta(days=days) if days else None


def expiring(store: Store, call: Call, expire: Callable[[Call, str], Awaitable[object]]) -> Chore:
    async def find() -> list[Record]:
        projects = call.keyring.projects.items()
        kept = {id_: since for id_, project in projects if (since := kept_since(project))}
        return (
            await store.fetch(SQL["list_expired"], list(kept), list(kept.values())) if kept else []
        )

    async def delete(experiment_id: str) -> None:
        with contextlib.suppress(NotFound):  # Another replica got here first.
            await expire(call, experiment_id)

    return Chore("old experiments", find, delete, INTERVAL_SECONDS, 1)
