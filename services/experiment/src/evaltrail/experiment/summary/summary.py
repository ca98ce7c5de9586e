"""From two experiments' numbers to a summary with verdicts. No I/O."""

import re
from collections.abc import Container, Iterable

import numpy as np

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.experiment.summary import betting, statistics
from evaltrail.experiment.summary.cases import Cases, Pairing, group_cases
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.statistics import Values
from evaltrail.experiment.summary.stopping import changes_in_order

HISTOGRAM_BINS = 10
_COSTS = re.compile(r"(^|_)(duration|latency|tokens|cost)$", re.IGNORECASE)


def is_lower_better(
    name: str, new: Measurements, base: Measurements | None, named: Container[str]
) -> bool:
    if name in new.metrics and name not in new.scores and _COSTS.search(name):
        return True
    sides = (new,) if base is None else (new, base)
    return name in named or any(name in side.facts.lower_is_better for side in sides)


def summarise(
    new: Measurements, base: Measurements | None, lower_is_better: Container[str]
) -> api.Summary:
    summary = measure_all(new, base, lower_is_better)
    watched = _apply_stopping_test(summary, new, base) if base is not None else None
    judge(score for score in summary.scores if score.name != watched)
    judge(summary.metrics)
    return summary


def _apply_stopping_test(summary: api.Summary, new: Measurements, base: Measurements) -> str | None:
    """Between a run that stopped early and its base, whichever comes first. Returns the score."""
    for run, other, sign in ((new, base, 1), (base, new, -1)):
        name = run.facts.watched_score
        score = next((each for each in summary.scores if each.name == name and each.pairs), None)
        if score and run.facts.base_id == other.experiment_id:
            changes = sign * changes_in_order(other, run, score.name)
            score.p_value, interval = betting.stopped_test(changes)
            score.diff_interval[:] = interval
            score.ClearField("detectable_diff")
            judge([score])
            return name
    return None


def measure_all(
    new: Measurements, base: Measurements | None, lower_is_better: Container[str]
) -> api.Summary:
    """Every verdict is inconclusive, until `judge` has seen all the tests that belong together."""
    pairing = Pairing(base, new) if base is not None else None
    cases = pairing.new if pairing and pairing.keeps_new_cases else group_cases(new)[0]

    def measures(
        columns: dict[str, Values], base_columns: dict[str, Values], *, are_scores: bool
    ) -> list[api.Measure]:
        results = []
        for name, values in sorted(columns.items()):
            measure = _describe(name, values, new, cases, is_score=are_scores)
            measure.lower_is_better = is_lower_better(name, new, base, lower_is_better)
            if pairing is not None:
                _compare(measure, base_columns.get(name), values, pairing)
            results.append(measure)
        return results

    return api.Summary(
        experiment_id=new.experiment_id,
        base_experiment_id=None if base is None else base.experiment_id,
        stop_reason=new.facts.stop_reason,
        base_stop_reason=None if base is None else base.facts.stop_reason,
        row_count=len(new),
        error_count=int(new.failed.sum()),
        missing_scores=sorted(base.scores.keys() - new.scores.keys()) if base is not None else (),
        scores=measures(new.scores, pairing.base_scores if pairing else {}, are_scores=True),
        metrics=measures(new.metrics, pairing.base_metrics if pairing else {}, are_scores=False),
    )


def _describe(
    name: str, values: Values, rows: Measurements, cases: Cases, *, is_score: bool
) -> api.Measure:
    missing = np.isnan(values)
    present = np.sort(values[~missing])
    failed = rows.failed | rows.failed_scores.get(name, False) if is_score else rows.failed
    errors = int((missing & failed).sum())
    measure = api.Measure(
        name=name, count=len(present), errors=errors, skipped=int(missing.sum()) - errors
    )
    if not len(present):
        measure.histogram.extend([0] * HISTOGRAM_BINS)
        return measure
    measure.average = present.mean()
    measure.min, measure.max = present[0], present[-1]
    places = np.array([0.5, 0.95]) * (len(present) - 1)
    measure.p50, measure.p95 = np.interp(places, np.arange(len(present)), present)
    low, high = (0, 1) if is_score else (measure.min, measure.max)
    inner_edges = low + (high - low) * np.arange(1, HISTOGRAM_BINS) / HISTOGRAM_BINS
    ends = np.searchsorted(present, inner_edges)
    measure.histogram.extend(np.diff([0, *ends, len(present)]).tolist())
    means = cases.means(values)
    means = means[~np.isnan(means)]
    measure.cases = len(means)
    if interval := statistics.mean_interval(means):
        floor = 0 if is_score or (_COSTS.search(name) and measure.min >= 0) else -np.inf
        measure.interval.extend(np.clip(interval, floor, 1 if is_score else np.inf))
    return measure


def _compare(measure: api.Measure, base: Values | None, new: Values, pairing: Pairing) -> None:
    measure.pairs = measure.changed_cases = measure.improvements = measure.regressions = 0
    measure.verdict = api.VERDICT_INCONCLUSIVE
    if base is None or np.isnan(base).all():
        return
    measure.base_average = np.sort(base[~np.isnan(base)]).mean()
    if measure.count:
        measure.diff = measure.average - measure.base_average
    before, after = pairing.base.means(base), pairing.new.means(new)
    on_both_sides = ~np.isnan(before + after)
    paired = on_both_sides & ~pairing.changed_for(measure.name)
    measure.pairs = int(paired.sum())
    measure.changed_cases = int(on_both_sides.sum()) - measure.pairs
    if not measure.pairs:
        return
    test = statistics.paired_test(before[paired], after[paired])
    moves = (test.falls, test.rises) if measure.lower_is_better else (test.rises, test.falls)
    measure.improvements, measure.regressions = moves
    measure.paired_diff, measure.p_value = test.mean, test.p_value
    measure.diff_interval[:] = test.interval or ()
    if test.detectable is not None:
        measure.detectable_diff = test.detectable


def judge(measures: Iterable[api.Measure]) -> None:
    tested = [measure for measure in measures if measure.HasField("p_value")]
    for measure, is_real in zip(tested, statistics.holm([m.p_value for m in tested]), strict=True):
        if is_real:
            is_better = (measure.paired_diff > 0) != measure.lower_is_better
            measure.verdict = api.VERDICT_IMPROVED if is_better else api.VERDICT_REGRESSED
            measure.ClearField("detectable_diff")
