"""Reading large records in order, within a budget of bytes.

A query takes part by giving each record a rising `position`, and its size in `bytes`.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import cache

from asyncpg import Record

from evaltrail.core.limits import MEGABYTE

PAGE_BYTES_MAX = 32 * MEGABYTE
BATCH_RECORDS = 1000

# Told the size of each batch that the current call reads.
ON_BATCH = ContextVar[Callable[[int], None]]("on_batch")

# Given a position and a limit, the records after it, by a query made with `budgeted`.
Fetch = Callable[[int, int], Awaitable[list[Record]]]


@cache
def budgeted(query: str) -> str:
    """The query, stopping at the record that exceeds the budget. Later ones are never read."""
    return f"""
        SELECT * FROM (
            SELECT *, sum(bytes) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes_through
              FROM ({query.strip().removesuffix(";")}) AS found
        ) AS sized
         WHERE bytes_through - bytes < {PAGE_BYTES_MAX}
    """


async def scan(
    fetch: Fetch, after: int = 0, limit: int = BATCH_RECORDS
) -> AsyncGenerator[Sequence[Record], None]:
    while found := await fetch(after, limit):
        if on_batch := ON_BATCH.get(None):
            on_batch(found[-1]["bytes_through"])
        yield found
        if len(found) < limit and found[-1]["bytes_through"] < PAGE_BYTES_MAX:
            return
        after = found[-1]["position"]


async def read_page(
    fetch: Fetch, after: int, size: int, keep: Callable[[Record], bool] | None = None
) -> tuple[list[Record], int | None]:
    """The page and, if there is more, the position to go on from."""
    records: list[Record] = []
    bytes_left = PAGE_BYTES_MAX
    limit = max(size + 1, BATCH_RECORDS) if keep else size + 1
    async with aclosing(scan(fetch, after, limit)) as batches:
        async for batch in batches:
            for record in filter(keep, batch) if keep else batch:
                bytes_left -= record["bytes"]
                if len(records) == size or (records and bytes_left < 0):
                    return records, records[-1]["position"]
                records.append(record)
    return records, None
