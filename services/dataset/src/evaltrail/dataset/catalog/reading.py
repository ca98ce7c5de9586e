"""Reading datasets from the tables."""

from asyncpg import Record

from evaltrail.api.v1.dataset_pb2 import Dataset
from evaltrail.core.store.sql import Db
from evaltrail.core.times import timestamp, timestamp_if
from evaltrail.dataset.sql import SQL


def dataset_of(row: Record) -> Dataset:
    return Dataset(
        id=row["id"],
        project_id=row["project_id"],
        name=row["name"],
        description=row["description"],
        metadata=row["metadata"] or "{}",
        input_schema=row["input_schema"] or "null",
        expected_output_schema=row["expected_output_schema"] or "null",
        version=row["version"],
        item_count=row["item_count"],
        created_at=timestamp(row["created_at"]),
        erase_at=timestamp_if(row["erase_at"]),
    )


async def read_dataset(db: Db, dataset_id: str) -> Dataset:
    (row,) = await db.fetch(SQL["list_datasets"], dataset_id, None, "", None, None, 1, False)
    return dataset_of(row)
