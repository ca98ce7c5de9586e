"""A run's slices and states. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.work_pb2 import Attempt
from evaltrail.core.errors import Conflict
from evaltrail.events.v1.experiment_pb2 import RunEnded, SliceClaimed

# A slice takes about this much of a run's concurrency, so that a wide run spreads over workers.
SLICE_CONCURRENCY = 32
# Few enough that wide runs leave room in the workers for others.
SLICES_MAX = 8
# A slice that kills its worker would otherwise repeat its model calls for ever.
ATTEMPTS_MAX = 100
SLICE_ENDED = "SLICE_ENDED"
STALE_ATTEMPT = "STALE_ATTEMPT"
# How the one error begins that goes on to quote a row.


def slice_count(run: api.Run, item_count: int) -> int:
    if run.HasField("max_cost") or run.HasField("stop_early"):
        return 1  # One worker must see all the spending, or all the rows in their order.
    return min(item_count, SLICES_MAX, math.ceil(run.concurrency / SLICE_CONCURRENCY))


def share(total: int, index: int, slices: int) -> range:
    """One slice's part of a total. The parts differ by at most one, and add up to it."""
    return range(total * index // slices, total * (index + 1) // slices)


def has_ended(status: int) -> bool:
    return status not in (api.RUN_STATUS_PENDING, api.RUN_STATUS_RUNNING)


def has_every_row(run: api.Run) -> bool:
    return run.progress.generated + run.progress.failed + run.progress.erased == run.progress.total


class SliceState(NamedTuple):
    attempt: int = 0
    earlier_attempts: int = 0
    batch: int = 0
    is_finished: bool = False


class Ending(NamedTuple):
    status: api.RunStatus.ValueType
    stop_cause: api.StopCause.ValueType = api.STOP_CAUSE_UNSPECIFIED
    error: str | None = None

    @property
    def event(self) -> RunEnded:
        return RunEnded(status=self.status, stop_cause=self.stop_cause)


@dataclass(frozen=True)
class RunState:
    slice_count: int
    status: api.RunStatus.ValueType
    slices: Mapping[int, SliceState]
    # While it is only being rescored: how the making of its rows ended.
    before: Ending | None = None
    # And the scores that it is for.
    rescoring: Sequence[str] = ()

    def __getitem__(self, index: int) -> SliceState:
        return self.slices.get(index, SliceState())

    def is_last(self, index: int) -> bool:
        return all(self[other].is_finished for other in range(self.slice_count) if other != index)


def claim(run: RunState, index: int) -> SliceClaimed | Ending:
    _require_open(run, index)
    if run[index].attempt - run[index].earlier_attempts >= ATTEMPTS_MAX:
        return failure(f"workers began slice {index} {ATTEMPTS_MAX} times; see their logs")
    return SliceClaimed(index=index, attempt=run[index].attempt + 1)


def require_current(run: RunState, attempt: Attempt) -> None:
    _require_open(run, attempt.slice.index)
    if attempt.number < run[attempt.slice.index].earlier_attempts:
        raise Conflict("the run has ended and been reopened since", reason=SLICE_ENDED)
    if run[attempt.slice.index].attempt != attempt.number:
        raise Conflict("a later attempt has taken this slice", reason=STALE_ATTEMPT)


def is_late(run: RunState, attempt: Attempt) -> bool:
    """Whether the run ended under this attempt."""
    return has_ended(run.status) and run[attempt.slice.index].attempt == attempt.number


def failure(error: str) -> Ending:
    return Ending(api.RUN_STATUS_FAILED, error=error.replace("\0", ""))


def budget(run: api.Run, state: RunState) -> float | None:
    """One slice's share of what is left. There are several only if the limit came later."""
    return (run.max_cost - run.cost) / state.slice_count if run.HasField("max_cost") else None


def ending(state: RunState, run: api.Run, *, is_out_of_money: bool) -> Ending:
    """Once no slice has more that it may do."""
    progress, is_whole = run.progress, has_every_row(run)
    if state.before and not is_whole:
        return state.before  # Rescoring makes no rows, so why some are missing has not changed.
    is_scored = state.before or progress.evaluated == progress.generated
    if is_whole and is_scored and not is_out_of_money:
        return Ending(api.RUN_STATUS_COMPLETED)
    is_settled = run.HasField("stop_early") and not is_out_of_money
    cause = api.STOP_CAUSE_VERDICT if is_settled else api.STOP_CAUSE_COST
    return Ending(api.RUN_STATUS_COMPLETED, cause)


def cancel(run: RunState) -> Ending | None:
    if run.status == api.RUN_STATUS_CANCELLED:
        return None  # A retry or another replica got here first.
    if has_ended(run.status):
        raise Conflict("the run has already ended", reason="RUN_ENDED")
    return Ending(api.RUN_STATUS_CANCELLED)


def require_ended(run: RunState) -> None:
    if not has_ended(run.status):
        raise Conflict("the run is under way; wait for it, or cancel it", reason="RUN_UNDER_WAY")


def _require_open(run: RunState, index: int) -> None:
    if has_ended(run.status) or run[index].is_finished:
        raise Conflict("this slice, or its whole run, has ended", reason=SLICE_ENDED)
