"""The gate's checks. None passes on evidence that is missing. No I/O."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.api.v1.experiment_pb2 import OUTCOME_FAILED, OUTCOME_PASSED, OUTCOME_UNDECIDED, Check
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.wording import counted
from evaltrail.experiment.summary.cases import Pairing, group_cases
from evaltrail.experiment.summary.measurements import Mask, Measurements

PAIRED_SHARE_MIN = 0.9
SHARED_CASES_MIN = 0.5
_ROUNDING = 1e-9


class Side(NamedTuple):
    experiment: api.Experiment
    rows: Measurements
    # Why it is not finished, if it is not.
    unfinished: str | None


def shared_cases(base: Measurements, new: Measurements) -> tuple[bool, bool]:
    """Whether most of the base's cases are in both, and whether most of the new one's are."""
    before, after = (cases.having() for cases in group_cases(base, new))
    shared = int((before & after).sum())
    return shared > SHARED_CASES_MIN * before.sum(), shared > SHARED_CASES_MIN * after.sum()


def is_sound(rows: Measurements) -> bool:
    """Whether enough of its cases are scored and free of errors for it to be a base."""
    (cases,) = group_cases(rows)
    sound = int(cases.having(~rows.has_error).sum())
    return (
        any((~np.isnan(each)).any() for each in rows.scores.values())
        and sound >= PAIRED_SHARE_MIN * cases.total - _ROUNDING
    )


def outcome_of(checks: Iterable[Check]) -> api.Outcome.ValueType:
    return max(check.outcome for check in checks)


def _evidence(name: str, problem: str | None, otherwise: str) -> Check:
    return Check(
        name=name,
        outcome=OUTCOME_UNDECIDED if problem else OUTCOME_PASSED,
        message=problem or otherwise,
    )


def run_checks(
    request: api.GateRequest, new: Side, base: Side | None, summary: api.Summary
) -> Iterator[Check]:
    problems = (
        f'"{side.experiment.name}" {side.unfinished}'
        for side in (new, base)
        if side and side.unfinished
    )
    yield _evidence("finished", "; ".join(problems), f"it has {counted(len(new.rows), 'row')}")
    if base:
        yield from _against_base(new.rows, base.rows, summary)
    else:
        yield from _alone(new.rows, summary)
    measures = {each.name: each for each in (*summary.metrics, *summary.scores)}
    for name in sorted(request.min):
        yield _bound(name, measures.get(name), request.min[name])
    for name in sorted(request.max_drop):
        yield _drop(
            name, measures.get(name), request.max_drop[name], is_score=name in new.rows.scores
        )


def _scores(summary: api.Summary, lacking: dict[str, Mask], noun: str) -> Check:
    gaps = [
        f'"{name}" is missing from {counted(int(mask.sum()), noun)}'
        for name, mask in sorted(lacking.items())
        if mask.any()
    ]
    gaps = gaps or [f'no row has "{s.name}"' for s in summary.scores if not s.count]
    problem = (
        "; ".join(gaps) if any(score.count for score in summary.scores) else "there are no scores"
    )
    return _evidence("scores", problem, "no score is missing")


def _alone(rows: Measurements, summary: api.Summary) -> Iterator[Check]:
    errors = int(rows.has_error.sum())
    yield _evidence(
        "errors",
        f"{counted(errors, 'row')} had an error" if errors else None,
        "there are no errors",
    )
    lacking, has_expected = {}, rows.expected_keys != 0
    for name, values in rows.scores.items():
        lacking[name] = np.isnan(values) & ~rows.has_error
        if has_expected[~np.isnan(values)].all():  # A comparer rightly skips the rest.
            lacking[name] &= has_expected
    yield _scores(summary, lacking, "row")


def _against_base(new: Measurements, base: Measurements, summary: api.Summary) -> Iterator[Check]:
    pairing = Pairing(base, new)
    in_new = pairing.new.having()
    # A case that only failed on either side says nothing about the change.
    sound = pairing.base.having(~base.has_error) & pairing.new.having(~new.has_error)
    paired, total = int((sound & ~pairing.changed).sum()), int(pairing.base.having().sum())
    pairs = f"{paired:,} of the base's {counted(total, 'case')} are paired and error-free"
    if changed := int(pairing.changed.sum()):
        pairs += f" (the expected output of {changed:,} has changed)"
    is_enough = paired and paired >= PAIRED_SHARE_MIN * total - _ROUNDING
    yield _evidence("paired cases", None if is_enough else f"only {pairs}", pairs)

    def fails_more(before: Mask, after: Mask) -> Mask:
        """By the share of a case's rows, so that one flaky repetition does not excuse all."""
        rate_before = np.nan_to_num(pairing.base.means(before.astype(float)))
        return pairing.new.means(after.astype(float)) > rate_before + _ROUNDING

    fresh = fails_more(base.failed, new.failed)
    for name, failed in new.failed_scores.items():
        fresh |= fails_more(base.failed | base.failed_scores.get(name, False), failed)
    problem = f"{counted(int(fresh.sum()), 'case')} had more errors than in the base"
    yield _evidence("errors", problem if fresh.any() else None, "there are no new errors")

    lacking = {}
    for name, values in base.scores.items():
        lacking[name] = pairing.base.having(~np.isnan(values)) & in_new & ~pairing.changed
        if name in new.scores:
            lacking[name] &= ~pairing.new.having(~np.isnan(new.scores[name])) & ~fresh
    yield _scores(summary, lacking, "case")

    for name in sorted(pairing.changed_scores):
        yield _evidence(
            f"{name}: verdict", "its evaluator differs from the base's; rescore one", ""
        )

    for score in summary.scores:
        if score.name in new.facts.preferences - pairing.changed_scores and not score.pairs:
            yield _evidence(f"{score.name}: verdict", "it was judged against another base", "")
        if score.pairs:
            verdict = spelled(api.Verdict, score.verdict)
            yield Check(
                name=f"{score.name}: verdict",
                outcome=OUTCOME_FAILED
                if score.verdict == api.VERDICT_REGRESSED
                else OUTCOME_PASSED,
                message=f"{verdict}: {score.improvements:,} better and {score.regressions:,} worse"
                f" of {counted(score.pairs, 'case')} (p = {score.p_value:.3g})",
            )


def _bound(name: str, measure: api.Measure | None, worst: float) -> Check:
    if measure is None or not measure.count:
        return _evidence(f"{name}: min", f'no row has "{name}"', "")
    shortfall = (measure.average - worst) * (1 if measure.lower_is_better else -1)
    return Check(
        name=f"{name}: min",
        outcome=OUTCOME_FAILED if shortfall > _ROUNDING else OUTCOME_PASSED,
        message=f"the average is {measure.average:.4g}, and must be"
        f" at {'most' if measure.lower_is_better else 'least'} {worst:g}",
    )


def _drop(name: str, measure: api.Measure | None, allowed: float, *, is_score: bool) -> Check:
    if measure is None or not measure.pairs:
        return _evidence(f"{name}: max drop", f'no case has "{name}" on both sides', "")
    if is_score and allowed >= 1:
        problem = f"a score cannot drop by more than {allowed:g}; for 5 points, write 0.05"
        return _evidence(f"{name}: max drop", problem, "")
    drop = measure.paired_diff * (1 if measure.lower_is_better else -1)
    return Check(
        name=f"{name}: max drop",
        outcome=OUTCOME_FAILED if drop > allowed + _ROUNDING else OUTCOME_PASSED,
        message=f"it got {'worse' if drop > 0 else 'better'} by {abs(drop):.4g},"
        f" and may get worse by {allowed:g}",
    )
