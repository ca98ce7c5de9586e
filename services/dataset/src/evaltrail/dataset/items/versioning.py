"""The one way in which a command makes a version."""

from collections.abc import Callable

from evaltrail.api.v1 import dataset_pb2 as api
from evaltrail.core.limits import check_text
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.dataset.catalog.lookup import Listed
from evaltrail.dataset.items.domain import NextVersion, VersionEvent
from evaltrail.dataset.items.reading import read_state
from evaltrail.events.v1.dataset_pb2 import VersionNote

StatusRequest = api.ArchiveItemsRequest | api.UnarchiveItemsRequest | api.DeleteItemsRequest


async def begin_version(
    turn: Turn,
    dataset: Listed,
    request: api.WriteItemsRequest | api.RestoreVersionRequest | StatusRequest,
) -> NextVersion:
    check_text("message", request.message)
    state = await read_state(turn.db, dataset.id)
    if request.HasField("if_version"):
        state.require_version(request.if_version)
    return NextVersion(state)


async def record_version(
    turn: Turn,
    call: Call,
    dataset: Listed,
    made: NextVersion,
    event: Callable[..., VersionEvent],
    message: str,
) -> None:
    """A request that changes nothing makes no version."""
    if made.differs:
        await turn.record(
            entry(call, event(change=made.change), dataset.target),
            details=VersionNote(message=message),
            records=made.records,
        )
