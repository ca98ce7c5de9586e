"""The items of a run, from the dataset service, and the rows that they become."""

from evaltrail.api.v1.dataset_pb2 import Item, ListItemsRequest, ListItemsResponse, Sample
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, Peers


def item_count_of(run: Run) -> int:
    return run.progress.total // run.repetitions


async def list_items(
    peers: Peers, call: Call, run: Run, limit: int, cursor: str, skip: int = 0
) -> ListItemsResponse:
    sample, shuffle = run.sample, run.HasField("stop_early")
    if shuffle and not sample.size:
        sample = Sample(size=item_count_of(run), seed=run.stop_early.seed)
    request = ListItemsRequest(
        dataset_id=run.dataset_id,
        version=str(run.dataset_version),
        tag=run.tag,
        sample=sample,
        shuffle=shuffle,
        skip=skip,
        limit=limit,
        cursor=cursor,
    )
    return await DatasetServiceStub(peers["dataset"]).ListItems(
        request, metadata=call.metadata, timeout=CALL_SECONDS_MAX
    )


def row_for(item: Item, repetition: int = 1) -> Row:
    """Its id is the same in every attempt, so a repeated model call cannot make a second row."""
    return Row(
        id=f"{item.id}#{repetition}",
        input=item.input,
        expected=item.expected_output,
        metadata=item.metadata,
        tags=item.tags if item.tags.values else None,
        dataset_item_id=item.id,
    )
