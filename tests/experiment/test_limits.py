import asyncio
import time
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.connection_pb2 import Connection
from evaltrail.api.v1.work_pb2 import ExchangePermitsRequest
from evaltrail.experiment.permits.ledger import Ledger
from harness.stack import eventually
from tests.support import failure, numbered_items, replica


def report(worker, pause_seconds=0, **demands):
    demands = {
        run: {"in_flight": busy, "waiting": waiting} for run, (busy, waiting) in demands.items()
    }
    return ExchangePermitsRequest(worker=worker, demands=demands, pause_seconds=pause_seconds)


@given(
    st.integers(1, 6),
    st.integers(60, 6000),
    st.lists(
        st.tuples(st.sampled_from("abc"), st.floats(0, 0.1), st.integers(0, 9), st.integers(0, 9)),
        max_size=60,
    ),
)
def test_no_order_of_reports_exceeds_the_concurrency_or_the_rate(concurrency, rate, steps):
    ledger, now, starts = Ledger(), 1000.0, []
    limits, in_flight = Connection(max_concurrency=concurrency, requests_per_minute=rate), Counter()
    for worker, pause, finished, waiting in steps:
        now += pause
        in_flight[worker] -= min(finished, in_flight[worker])
        permits = ledger.exchange(limits, report(worker, run=(in_flight[worker], waiting)), now)
        in_flight[worker] += len(permits)
        starts += [now + permit.delay_seconds for permit in permits]
        assert len(permits) <= waiting
        assert in_flight.total() <= concurrency
        assert len(starts) <= (max(starts, default=1000) - 1000) * rate / 60 + 1.001


def test_a_free_place_goes_to_the_run_with_the_fewest_calls_on_whichever_worker():
    ledger, limits = Ledger(), Connection(max_concurrency=4)
    assert len(ledger.exchange(limits, report("a", large=(0, 500)), 1)) == 4
    assert ledger.exchange(limits, report("b", small=(0, 1)), 1) == []
    assert ledger.exchange(limits, report("a", large=(3, 497)), 1) == []
    assert len(ledger.exchange(limits, report("b", small=(0, 1)), 1)) == 1


def test_a_dead_workers_places_come_back_and_a_pause_holds_for_all():
    ledger, limits = Ledger(), Connection(max_concurrency=2)
    ledger.exchange(limits, report("dead", run=(0, 9)), 1)
    assert [len(ledger.exchange(limits, report("b", run=(0, 9)), at)) for at in (10, 12)] == [0, 2]
    ledger.exchange(limits, report("b", pause_seconds=5), 13)
    assert [len(ledger.exchange(limits, report("c", run=(0, 9)), at)) for at in (17, 18)] == [0, 2]


def test_permits_are_passed_on_only_while_nothing_else_has_a_claim():
    ledger, limits = Ledger(), Connection(max_concurrency=4)
    ledger.exchange(limits, report("a", run=(0, 9)), 1)
    assert ledger.may_pass_on(limits, "a", 1)
    assert not ledger.may_pass_on(Connection(max_concurrency=3), "a", 1)
    assert not ledger.may_pass_on(Connection(max_concurrency=4, requests_per_minute=9), "a", 1)
    ledger.exchange(limits, report("b", run=(0, 1)), 1)
    assert not ledger.may_pass_on(limits, "a", 1)
    ledger.exchange(limits, report("b", pause_seconds=5), 1)
    assert [ledger.may_pass_on(limits, "a", at) for at in (5, 7)] == [False, True]


def test_a_connections_concurrency_holds_across_runs_and_workers(stack, api, model):
    in_flight, peaks = Counter(), []

    async def slowly(text):
        in_flight[text] += 1
        peaks.append(in_flight.total())
        await asyncio.sleep(0.03)
        in_flight[text] -= 1
        return text.upper()

    model.answer, dataset = slowly, api.dataset(numbered_items(100))
    connection = api.connection(model, maxConcurrency=5)
    with replica(stack, "worker"):
        runs = [api.start(dataset, model, connectionId=connection, concurrency=128) for _ in "123"]
        assert [api.ended(run)["progress"]["generated"] for run in runs] == [100] * 3
    assert max(peaks) == 5


def test_a_small_run_overtakes_a_large_one_within_the_connections_rate(api, model):
    began, connection = time.monotonic(), api.connection(model, requestsPerMinute=1200)
    large = api.start(
        api.dataset(numbered_items(1500)), model, connectionId=connection, concurrency=256
    )
    eventually(lambda: model.requests)
    api.run(api.dataset(numbered_items(10)), model, connectionId=connection, concurrency=1)
    assert len(model.requests) <= min(500, (time.monotonic() - began) * 20 + 1)
    api.patch(f"connections/{connection}", requestsPerMinute=0)
    assert api.ended(large)["progress"]["generated"] == 1500


def test_throttling_is_no_error_while_the_provider_is_serving_others(api, model):
    busy = set()

    async def two_at_a_time(text):
        if len(busy) == 2:
            return failure(429, **{"retry-after-ms": "30"})
        busy.add(text)
        await asyncio.sleep(0.01)
        busy.remove(text)
        return text.upper()

    model.answer = two_at_a_time
    run = api.run(api.dataset(numbered_items(100)), model, concurrency=32)
    assert (run["progress"]["generated"], run["progress"]["failed"]) == (100, 0)


def test_a_throttled_connection_is_left_alone_by_every_call(api, model):
    times = []

    def throttled_at_first(text):
        times.append(time.monotonic())
        return failure(429, **{"retry-after": "2"}) if len(times) <= 2 else text.upper()

    model.answer, connection = throttled_at_first, api.connection(model)
    first = api.start(api.dataset(numbered_items(2)), model, connectionId=connection)
    eventually(lambda: len(times) == 2)
    api.run(api.dataset(numbered_items(3)), model, connectionId=connection)
    assert (api.ended(first)["status"], min(times[2:]) >= times[0] + 2) == ("completed", True)


def test_a_used_up_quota_is_waited_out(api, model):
    def out_of_quota_for_a_while(text):
        is_out = 9 < len(model.requests) <= 9 + 8 * 6
        return failure(429, **{"retry-after-ms": "500"}) if is_out else text.upper()

    model.answer = out_of_quota_for_a_while
    assert api.run(api.dataset(numbered_items(60)), model)["progress"]["generated"] == 60
