from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_RUNNING, Run
from evaltrail.api.v1.work_pb2 import Attempt, Slice
from evaltrail.core.errors import Conflict
from evaltrail.experiment.runs import domain
from evaltrail.experiment.runs.domain import SliceState
from evaltrail.experiment.runs.settings import CONCURRENCY_MAX

RUNNING = domain.RunState(2, RUN_STATUS_RUNNING, {0: SliceState(2), 1: SliceState(1)})
ONE_LEFT = replace(RUNNING, slices={0: SliceState(2, is_finished=True)})


def test_results_of_a_replaced_attempt_are_refused():
    assert domain.claim(RUNNING, 0).attempt == 3
    with pytest.raises(Conflict, match="later attempt"):
        domain.require_current(RUNNING, Attempt(slice=Slice(index=0), number=1))


def test_a_slice_is_the_last_once_the_others_have_finished():
    assert (RUNNING.is_last(1), ONE_LEFT.is_last(1)) == (False, True)


def test_attempts_before_a_retry_do_not_count_against_a_slice():
    assert domain.claim(replace(RUNNING, slices={0: SliceState(150, 149)}), 0).attempt == 151


def test_a_finished_slice_cannot_be_claimed_nor_an_ended_run_cancelled():
    with pytest.raises(Conflict):
        domain.claim(ONE_LEFT, 0)
    with pytest.raises(Conflict):
        domain.cancel(replace(RUNNING, status=RUN_STATUS_COMPLETED))


@given(st.integers(1, 3000), st.integers(1, CONCURRENCY_MAX))
def test_slices_share_out_every_item_and_all_the_concurrency(items, concurrency):
    count = domain.slice_count(Run(concurrency=concurrency), items)
    for total in (items, concurrency):
        shares = [domain.share(total, index, count) for index in range(count)]
        assert all(shares)
        assert [n for share in shares for n in share] == list(range(total))
