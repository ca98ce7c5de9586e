"""What other services keep about a dataset. Datasets stay usable while those are away."""

from collections.abc import Sequence
from dataclasses import replace

import grpc

from evaltrail.api.v1.dataset_pb2 import Dataset
from evaltrail.api.v1.experiment_pb2 import CountExperimentsRequest, DatasetUse
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.api.v1.scheduler_pb2 import EndSchedulesRequest
from evaltrail.api.v1.scheduler_pb2_grpc import SchedulerServiceStub
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.telemetry import log

_CALL_SECONDS_MAX = 2


class Uses:
    def __init__(self, peers: Peers, own_call: Call) -> None:
        self._experiments = ExperimentServiceStub(peers["experiment"])
        self._scheduler = SchedulerServiceStub(peers["scheduler"])
        self._own_call = own_call

    async def fill_in(self, datasets: Sequence[Dataset]) -> None:
        request = CountExperimentsRequest(dataset_ids=[dataset.id for dataset in datasets])
        try:
            counted = await self._experiments.CountExperiments(
                request, metadata=self._own_call.metadata, timeout=_CALL_SECONDS_MAX
            )
        except grpc.aio.AioRpcError as error:
            log.warning("could not count experiments", code=error.code().name)
            return
        for dataset in datasets:
            use = counted.uses.get(dataset.id, DatasetUse())
            dataset.experiment_count = use.experiment_count
            if use.experiment_count:
                dataset.last_run_at.CopyFrom(use.last_run_at)

    async def end_schedules(self, call: Call, dataset_id: str) -> None:
        """One that does not hear of it now finds out when it next fires."""
        request = EndSchedulesRequest(dataset_id=dataset_id)
        metadata = replace(self._own_call, request_id=call.request_id).metadata
        try:
            await self._scheduler.EndSchedules(
                request, metadata=metadata, timeout=_CALL_SECONDS_MAX
            )
        except grpc.aio.AioRpcError as error:
            log.warning("could not end schedules", code=error.code().name)
