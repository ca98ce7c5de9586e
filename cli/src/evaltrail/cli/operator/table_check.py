"""Comparing a service's tables with what its log gives.

The real tables are only read, once, in one snapshot, for a digest of each row. Each entity is then
replayed into temporary tables, as far as the snapshot had it. So nothing is locked or changed.
"""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from importlib.resources import files

from google.protobuf.message import DecodeError, Message
from nats.aio.client import Client

from evaltrail.cli.operator.findings import REBUILD, Report, disputed, drop_schema
from evaltrail.cli.operator.log_check import Link, LogCheck
from evaltrail.core.log.erasures import Erasures, Overtaken
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity, Stored
from evaltrail.core.store import sql
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.projector import Projector
from evaltrail.core.store.sql import Db, load_queries, migration_scripts
from evaltrail.sdk.wording import counted

SQL = load_queries(__package__)

# Nothing vacuums a temporary table, and truncating one is slow.
_DEAD_ROWS_MAX = 2000
_KEY_CHARACTERS_MAX = 200

# A table, the entity that owns the rows, and whether they are altered and not missing.
Place = tuple[str, str | None, bool]


class _JournalUpTo(Journal):
    last = 0

    async def next_of(self, entity: Entity, after: int) -> Stored | None:
        stored = await super().next_of(entity, after) if after < self.last else None
        return stored if stored and stored.sequence <= self.last else None


class TableCheck:
    def __init__(self, db: Db, projections: Sequence[Projection], report: Report) -> None:
        self.applied: dict[Entity, Link] = {}
        self._db = db
        self._projections = projections
        self._report = report
        self._schema = report.service
        # A table is a projection if some entity's rows are deleted from it before a rebuild.
        forgetting = " ".join([sql.SQL["forget_entity"], *(p.forget or "" for p in projections)])
        self._tables = sorted({"entities", *re.findall(r"DELETE FROM (\w+)", forgetting)})
        self._with_maps = {name: kind for p in projections for name, kind in p.with_maps.items()}
        # By table, each column and whether it is part of a row's key.
        self._columns: dict[str, dict[str, bool]] = {}
        self._position = 0

    async def take_snapshot(self) -> bool:
        """False if there are no tables to compare."""
        db, schema = self._db, self._schema
        for table, column, is_key in await db.fetch(SQL["list_columns"], schema):
            self._columns.setdefault(table, {})[column] = is_key
        if not self._columns or not await self._is_of_this_release():
            return False
        # With this path, a replay cannot reach the real tables.
        await db.execute("SET search_path = pg_temp")
        await db.execute(SQL["make_digest_tables"])
        for table in self._tables:
            await db.execute(
                f"CREATE TEMPORARY TABLE {table} (LIKE {schema}.{table} INCLUDING ALL)"
            )
        async with db.transaction(isolation="repeatable_read"):
            self._position = await db.fetchval(f"SELECT max(position) FROM {schema}.follower") or 0
            heads = f"SELECT kind, id, revision, sequence, digest FROM {schema}.entities"
            self.applied = {Entity(*row[:2]): Link(*row[2:]) for row in await db.fetch(heads)}
            for table in self._tables:
                rows = f"SELECT {self._digest_of(table)} FROM {schema}.{table} {_of_rows(table)}"
                self._report.rows += _count(await db.execute(f"INSERT INTO found_rows {rows}"))
        return True

    async def _is_of_this_release(self) -> bool:
        needed = {*self._tables, "migrations", "follower"}
        if "migrations" in self._columns:
            applied = await self._db.fetch(f"SELECT name FROM {self._schema}.migrations")
            packages = ("evaltrail.core.store", f"evaltrail.{self._schema}")
            scripts = migration_scripts(p for p in packages if (files(p) / "migrations").is_dir())
            if {name for (name,) in applied} != scripts.keys():
                self._report.unchecked = "another release made them; use its command, or upgrade"
                return False
        for table in sorted(needed - self._columns.keys()):
            name = f"{self._schema}.{table}"
            self._report.add(f"the table {name} is gone", drop_schema(self._schema), table=name)
        return needed <= self._columns.keys()

    def _messages_of(self, table: str) -> dict[str, type[Message]]:
        kinds = {name: self._with_maps.get(f"{table}.{name}") for name in self._columns[table]}
        return {name: kind for name, kind in kinds.items() if kind}

    def _digest_of(self, table: str) -> str:
        """What goes into `found_rows` for a row."""
        columns, messages = self._columns[table], self._messages_of(table)
        key = _listed(name for name, is_key in columns.items() if is_key) or "NULL"
        rest = _listed(name for name in columns if name not in messages)
        return (
            f"'{table}', left(concat_ws(' ', {key}), {_KEY_CHARACTERS_MAX}),"
            f" sha256(textsend(ROW({rest})::text)), ARRAY[{_listed(messages)}]::bytea[]"
        )

    async def compare(
        self, nats: Client, log: LogCheck, advance: Callable[[int, int], None]
    ) -> None:
        schema, report = self._schema, self._report
        if self._position > log.head:
            name = log.journal.name
            problem = f"{name} ends at {log.head}, but the tables have it up to {self._position}"
            report.add(problem, disputed(schema), stream=name)
        await self._replay(nats, log, advance)
        counts, examples = Counter[Place](), dict[Place, str]()
        async for place, key in self._differences():
            counts[place] += 1
            examples.setdefault(place, key)
        for place, count in counts.items():
            (table, entity, is_altered), key = place, examples[place]
            name = f"{schema}.{table}"
            rows = f"{counted(count, 'row')} ({'such as ' * (count > 1)}{key})"
            if entity:
                problem = f"{name} has other values in" if is_altered else f"{name} lacks"
                report.add(f"{problem} {rows}", REBUILD, entity, table=name)
            elif not log.damaged:  # Else they may well be those of a damaged entity.
                remedy = f"{REBUILD} If they stay, they belong to no entity. {drop_schema(schema)}"
                report.add(f"{name} has {rows} that the log does not give", remedy, table=name)

    async def _differences(self) -> AsyncIterator[tuple[Place, str]]:
        """With the key of each row that differs."""
        db = self._db
        await db.execute("ANALYZE found_rows, expected_rows; SET enable_seqscan = on")
        async with db.transaction():
            async for table, entity, is_altered, key in db.cursor(SQL["compare_digests"]):
                yield (table, entity, is_altered), key
            async for table, entity, key, expected, found in db.cursor(SQL["compare_messages"]):
                if not all(map(_are_equal, self._messages_of(table).values(), expected, found)):
                    yield (table, entity, True), key

    async def _replay(
        self, nats: Client, log: LogCheck, advance: Callable[[int, int], None]
    ) -> None:
        journal, dead = _JournalUpTo(nats, self._schema), 0
        projector = Projector(self._schema, journal, log.content, self._projections)
        taking = ", ".join(
            f"from_{table} AS (DELETE FROM {table} {_of_rows(table)}"
            f" RETURNING {self._digest_of(table)}, $1::text)"
            for table in self._tables
        )
        taken = " UNION ALL ".join(f"TABLE from_{table}" for table in self._tables)
        for done, (entity, last) in enumerate(log.chains.items(), 1):
            advance(done, len(log.chains))
            if entity in log.damaged:
                continue
            applied = self.applied.get(entity, Link())
            # Whatever the entity's own row says, all up to the follower's position is applied.
            journal.last = min(last.sequence, max(applied.sequence, self._position))
            if failure := await projector.rebuild(self._db, entity):
                erasures = await Erasures(log.journal, log.content, entity).read()
                if erasures.revision > applied.revision:
                    raise Overtaken("an erasure has taken content that the snapshot came from")
                log.damaged.add(entity)
                remedy = f"Verify with the release that wrote it. Else: {drop_schema(self._schema)}"
                self._report.add(f"it cannot be replayed: {failure}", remedy, entity)
            keeping = f"WITH {taking} INSERT INTO expected_rows {taken}"
            dead += _count(await self._db.execute(keeping, str(entity)))
            if dead > _DEAD_ROWS_MAX:
                dead = 0
                await self._db.execute(f"TRUNCATE {', '.join(self._tables)}")


def _of_rows(table: str) -> str:
    # A command that records nothing leaves a row for its entity all the same.
    return "WHERE revision <> 0" if table == "entities" else ""


def _listed(columns: Iterable[str]) -> str:
    return ", ".join('"{}"'.format(name.replace('"', '""')) for name in columns)


def _are_equal(kind: type[Message], one: bytes | None, other: bytes | None) -> bool:
    try:
        return one == other or (
            one is not None and other is not None and kind.FromString(one) == kind.FromString(other)
        )
    except DecodeError:
        return False


def _count(status: str) -> int:
    return int(status.rpartition(" ")[2])
