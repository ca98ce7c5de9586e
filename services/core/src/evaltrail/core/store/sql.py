"""A package's named queries and its migrations."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from evaltrail.core.errors import Fatal

if TYPE_CHECKING:
    Db: TypeAlias = asyncpg.Connection[asyncpg.Record] | PoolConnectionProxy[asyncpg.Record]
else:
    Db = asyncpg.Connection | PoolConnectionProxy

# COPY is faster for each row, but takes more round trips to begin.
_COPY_ROWS_MIN = 16


def load_queries(package: str | None) -> dict[str, str]:
    """The statements of the package's queries.sql, by the name in the comment above each."""
    text = files(str(package)).joinpath("queries.sql").read_text("utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


async def insert(
    db: Db, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], count: int
) -> None:
    """Rows that are made as they are asked for let PostgreSQL store some while others are made."""
    if count > _COPY_ROWS_MIN:
        await db.copy_records_to_table(table, records=rows, columns=columns)
    else:
        await db.executemany(_insertion(table, *columns), rows)


@cache
def _insertion(table: str, *columns: str) -> str:
    values = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})"


def migration_scripts(packages: Iterable[str]) -> dict[str, Traversable]:
    """In the order in which they run."""
    return {
        f"{package}/{script.name}": script
        for package in packages
        for script in sorted((files(package) / "migrations").iterdir(), key=lambda each: each.name)
    }


async def migrate(db: Db, schema: str, packages: list[str]) -> None:
    """Run the files in each package's migrations folder that this schema has not had."""
    async with db.transaction():
        await db.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"evaltrail {schema}")
        try:
            await db.execute(
                f'CREATE SCHEMA IF NOT EXISTS "{schema}";'
                "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)"
            )
        except asyncpg.InsufficientPrivilegeError as error:
            raise Fatal(
                f"{error}. The role needs CREATE on the database, and must own its schemas"
            ) from None
        applied = {name for (name,) in await db.fetch("SELECT name FROM migrations")}
        for name, script in migration_scripts(packages).items():
            if name not in applied:
                await db.execute(script.read_text("utf-8"))
                await db.execute("INSERT INTO migrations VALUES ($1)", name)


SQL = load_queries(__package__)
