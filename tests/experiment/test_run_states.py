from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_FAILED, RUN_STATUS_RUNNING
from evaltrail.api.v1.work_pb2 import Attempt, Slice
from evaltrail.core.errors import Conflict
from evaltrail.events.v1.experiment_pb2 import RunEnded, SliceFinished
from evaltrail.experiment.runs import domain

RUNNING = domain.RunState(2, RUN_STATUS_RUNNING, attempts={0: 2, 1: 1}, finished=set())


def test_results_of_a_replaced_attempt_are_refused():
    assert domain.claim(RUNNING, 0).attempt == 3
    with pytest.raises(Conflict, match="later attempt"):
        domain.require_current(RUNNING, Attempt(slice=Slice(index=0), number=1))


def test_the_last_slice_ends_the_run_which_fails_if_nothing_succeeded():
    assert domain.finish(RUNNING, 0, successes=0) == SliceFinished(index=0)
    one_left = replace(RUNNING, finished={0})
    assert domain.finish(one_left, 1, successes=1) == RunEnded(status=RUN_STATUS_COMPLETED)
    assert domain.finish(one_left, 1, successes=0) == RunEnded(status=RUN_STATUS_FAILED)


def test_a_finished_slice_cannot_be_claimed_nor_an_ended_run_cancelled():
    with pytest.raises(Conflict):
        domain.claim(replace(RUNNING, finished={0}), 0)
    with pytest.raises(Conflict):
        domain.cancel(replace(RUNNING, status=RUN_STATUS_COMPLETED))


@given(st.integers(1, 3000), st.integers(1, domain.CONCURRENCY_MAX))
def test_slices_share_out_every_item_and_all_the_concurrency(items, concurrency):
    count = domain.slice_count(items, concurrency)
    for total in (items, concurrency):
        shares = [domain.share(total, index, count) for index in range(count)]
        assert all(shares)
        assert [n for share in shares for n in share] == list(range(total))
