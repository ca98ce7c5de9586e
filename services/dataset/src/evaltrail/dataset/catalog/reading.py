"""Reading datasets, with what the experiment service knows of their use."""

from collections.abc import Sequence

import grpc
from asyncpg import Record

from evaltrail.api.v1.dataset_pb2 import Dataset
from evaltrail.api.v1.experiment_pb2 import CountExperimentsRequest, DatasetUse
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.sql import Db
from evaltrail.core.telemetry import log
from evaltrail.core.times import timestamp
from evaltrail.dataset.sql import SQL

_COUNT_SECONDS_MAX = 2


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
    )


async def read_dataset(db: Db, dataset_id: str) -> Dataset:
    (row,) = await db.fetch(SQL["list_datasets"], dataset_id, None, "", None, None, 1)
    return dataset_of(row)


class Uses:
    def __init__(self, peers: Peers, own_call: Call) -> None:
        self._experiments = ExperimentServiceStub(peers["experiment"])
        self._metadata = own_call.metadata

    async def fill_in(self, datasets: Sequence[Dataset]) -> None:
        """Datasets stay readable while the experiment service is away, without these fields."""
        request = CountExperimentsRequest(dataset_ids=[dataset.id for dataset in datasets])
        try:
            counted = await self._experiments.CountExperiments(
                request, metadata=self._metadata, timeout=_COUNT_SECONDS_MAX
            )
        except grpc.aio.AioRpcError as error:
            log.warning("could not count experiments", code=error.code().name)
            return
        for dataset in datasets:
            use = counted.uses.get(dataset.id, DatasetUse())
            dataset.experiment_count = use.experiment_count
            if use.experiment_count:
                dataset.last_run_at.CopyFrom(use.last_run_at)
