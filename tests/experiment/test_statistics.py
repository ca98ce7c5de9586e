import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from evaltrail.experiment.summary import statistics

TRIALS = 2000
scores = st.integers(0, 100).map(lambda n: n / 100)


@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_wilsons_interval_agrees_with_scipy(passes):
    expected = stats.binomtest(sum(passes), len(passes)).proportion_ci(method="wilson")
    assert statistics.mean_interval(np.array(passes, float)) == pytest.approx(tuple(expected))


@given(st.integers(0, 500), st.integers(1, 500))
def test_mcnemars_test_agrees_with_scipy(rises, falls):
    expected = stats.binomtest(rises, rises + falls).pvalue
    assert statistics.mcnemar_p_value(rises, falls) == pytest.approx(expected)


@given(st.lists(st.tuples(scores, scores), min_size=3, max_size=50))
def test_the_paired_t_test_agrees_with_scipy(pairs):
    base, new = np.array(pairs).T
    assume(np.ptp(new - base) > 0.001 and not statistics.is_pass_fail(np.array(pairs)))
    expected, test = stats.ttest_rel(new, base), statistics.paired_test(base, new)
    assert test.p_value == pytest.approx(expected.pvalue)
    assert test.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_two_equal_steps_are_not_certain():
    assert statistics.paired_test(np.array([0.2, 0.6]), np.array([0.3, 0.7])).p_value == 0.5


def test_rounding_is_not_a_change():
    test = statistics.paired_test(np.full(50, 0.3), np.full(50, 0.1 + 0.2))
    assert (test.rises, test.p_value) == (0, 1)


def test_holm_stops_at_the_first_that_fails():
    assert statistics.holm([0.04, 0.01, 0.03]) == [False, True, False]
    assert statistics.holm([0.04, 0.01, 0.02]) == [True, True, True]


def pass_fail(rng, mean, count):
    return (rng.random(count) < mean).astype(float)


def graded(rng, mean, count):
    return rng.beta(4 * mean, 4 * (1 - mean), count)


@pytest.mark.parametrize("scorer", [pass_fail, graded])
@pytest.mark.parametrize("count", [30, 300])
def test_intervals_hold_the_truth_95_times_in_100(scorer, count):
    rng = np.random.default_rng(1)
    held = np.zeros(2)
    for _ in range(TRIALS):
        before, after = rng.uniform(0.2, 0.8, 2)
        base, new = scorer(rng, before, count), scorer(rng, after, count)
        own, paired = statistics.mean_interval(new), statistics.paired_test(base, new).interval
        held += (own[0] <= after <= own[1], paired[0] <= after - before <= paired[1])
    assert held / TRIALS == pytest.approx([0.95, 0.95], abs=0.015)


@pytest.mark.parametrize("scorer", [pass_fail, graded])
def test_two_runs_of_a_random_scorer_are_inconclusive_95_times_in_100(scorer):
    rng = np.random.default_rng(2)
    tests = [
        statistics.paired_test(scorer(rng, 0.6, 500), scorer(rng, 0.6, 500)) for _ in range(TRIALS)
    ]
    assert np.mean([test.p_value > 0.05 for test in tests]) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("scorer", [pass_fail, graded])
def test_the_detectable_difference_is_shown_four_times_in_five(scorer):
    rng = np.random.default_rng(3)
    step = statistics.paired_test(scorer(rng, 0.45, 400), scorer(rng, 0.45, 400)).detectable
    tests = [
        statistics.paired_test(scorer(rng, 0.45, 400), scorer(rng, 0.45 + step, 400))
        for _ in range(500)
    ]
    assert np.mean([test.p_value <= 0.05 for test in tests]) == pytest.approx(0.8, abs=0.07)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_kappa_is_agreement_beyond_chance(ratings):
    first, second = np.array(ratings).T
    chance = first.mean() * second.mean() + (~first).mean() * (~second).mean()
    expected = (
        None if chance == 1 else pytest.approx(((first == second).mean() - chance) / (1 - chance))
    )
    counts = map(ratings.count, [(True, True), (False, False), (True, False), (False, True)])
    assert statistics.cohens_kappa(*counts) == expected
