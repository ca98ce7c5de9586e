"""A run's settings, slices and states. No I/O."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.work_pb2 import Attempt
from evaltrail.core import jsontext
from evaltrail.core.errors import Conflict, Invalid
from evaltrail.core.limits import check_name, check_size
from evaltrail.events.v1.experiment_pb2 import RunEnded, SliceClaimed, SliceFinished

CONCURRENCY_DEFAULT = 8
CONCURRENCY_MAX = 1024
# Each slice takes at most this much of a run's concurrency, so a wide run spreads over workers.
SLICE_CONCURRENCY_MAX = 32
# A slice that kills its worker would otherwise repeat its model calls for ever.
ATTEMPTS_MAX = 100
SLICE_ENDED = "SLICE_ENDED"
STALE_ATTEMPT = "STALE_ATTEMPT"
_OWN_PARAMETERS = ("model", "messages", "stream")


def settings_of(request: api.StartRunRequest) -> api.Run:
    """The checked settings, with their defaults filled in."""
    check_size("the run's settings", request.ByteSize())
    for field, value in (
        ("datasetId", request.dataset_id),
        ("connectionId", request.connection_id),
    ):
        check_name(field, value)
    check_name("model", request.model)
    check_name("name", request.name or "unnamed")
    jsontext.check_object("parameters", request.parameters)
    for name in _OWN_PARAMETERS:
        if name in jsontext.members(request.parameters):
            raise Invalid(f'"parameters" cannot set "{name}"')
    if not 0 <= request.concurrency <= CONCURRENCY_MAX:
        raise Invalid(f'"concurrency" must be from 1 to {CONCURRENCY_MAX:,}')
    if request.HasField("sample") and request.sample.size < 1:
        raise Invalid('"sample.size" must be at least 1')
    run = api.Run(
        sample=request.sample if request.sample.size else None,
        model=request.model,
        parameters=request.parameters or "{}",
        prompt=request.prompt if request.prompt.template else None,
        evaluators=request.evaluators,
        concurrency=request.concurrency or CONCURRENCY_DEFAULT,
    )
    for evaluator in run.evaluators:
        if evaluator.type != api.EVALUATOR_TYPE_EXACT_MATCH:
            raise Invalid('an evaluator\'s "type" must be exact_match')
        evaluator.name = evaluator.name or "exact_match"
        check_name("evaluators.name", evaluator.name)
    if len({evaluator.name for evaluator in run.evaluators}) < len(run.evaluators):
        raise Invalid("two evaluators have one name, and their scores would clash; rename one")
    return run


def slice_count(item_count: int, concurrency: int) -> int:
    return min(item_count, math.ceil(concurrency / SLICE_CONCURRENCY_MAX))


def share(total: int, index: int, slices: int) -> range:
    """One slice's part of a total. The parts differ by at most one, and add up to it."""
    return range(total * index // slices, total * (index + 1) // slices)


@dataclass(frozen=True)
class RunState:
    slice_count: int
    status: api.RunStatus.ValueType
    attempts: Mapping[int, int]
    finished: Set[int]

    @property
    def has_ended(self) -> bool:
        return self.status not in (api.RUN_STATUS_PENDING, api.RUN_STATUS_RUNNING)


def claim(run: RunState, index: int) -> SliceClaimed:
    _require_open(run, index)
    return SliceClaimed(index=index, attempt=run.attempts.get(index, 0) + 1)


def require_current(run: RunState, attempt: Attempt) -> None:
    _require_open(run, attempt.slice.index)
    if run.attempts.get(attempt.slice.index) != attempt.number:
        raise Conflict("a later attempt has taken this slice", reason=STALE_ATTEMPT)


def finish(run: RunState, index: int, successes: int) -> SliceFinished | RunEnded:
    if len({*run.finished, index}) < run.slice_count:
        return SliceFinished(index=index)
    return RunEnded(status=api.RUN_STATUS_COMPLETED if successes else api.RUN_STATUS_FAILED)


def cancel(run: RunState) -> RunEnded | None:
    if run.status == api.RUN_STATUS_CANCELLED:
        return None  # A retry or another replica got here first.
    if run.has_ended:
        raise Conflict("the run has already ended", reason="RUN_ENDED")
    return RunEnded(status=api.RUN_STATUS_CANCELLED)


def _require_open(run: RunState, index: int) -> None:
    if run.has_ended or index in run.finished:
        raise Conflict("this slice, or its whole run, has ended", reason=SLICE_ENDED)
