"""The items of a run, from the dataset service."""

from evaltrail.api.v1.dataset_pb2 import ListItemsRequest
from evaltrail.api.v1.run_pb2 import Run


def items_request(run: Run, limit: int, skip: int = 0) -> ListItemsRequest:
    return ListItemsRequest(
        dataset_id=run.dataset_id,
        version=str(run.dataset_version),
        sample=run.sample,
        skip=skip,
        limit=limit,
    )
