"""Raw COPY: the fastest way to get the same data into the same PostgreSQL, with no index or log."""

from collections.abc import Iterable

import asyncpg
import msgspec

from bench.context import Bench
from bench.data import Json
from bench.timing import expect, timed


async def copy_seconds(bench: Bench, records: Iterable[Json]) -> float:
    texts = [[msgspec.json.encode(value).decode() for value in each.values()] for each in records]
    columns = ", ".join(f"c{index} text" for index in range(len(texts[0])))
    db = await asyncpg.connect(bench.stack.service_environment["EVALTRAIL_DATABASE_URL"])
    try:
        await db.execute(f"CREATE TABLE raw_copy ({columns})")
        await db.copy_records_to_table("raw_copy", records=texts[:1])  # Warms the connection.
        seconds, status = await timed(db.copy_records_to_table("raw_copy", records=texts))
        expect(status, f"COPY {len(texts)}")
        await db.execute("DROP TABLE raw_copy")
        return seconds
    finally:
        await db.close()
