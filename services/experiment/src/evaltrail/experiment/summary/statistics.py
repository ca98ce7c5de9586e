"""Intervals and tests, over one value for each case. No I/O."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Values = NDArray[np.float64]
Interval = tuple[float, float]

ALPHA = 0.05
POWER = 0.8
_Z = float(special.ndtri(1 - ALPHA / 2))
_Z_POWER = float(special.ndtri(POWER))
# Fewer cases than this cannot reach ALPHA in a two-sided exact test, even if all move one way.
_FLIPS_MIN = math.ceil(1 - math.log2(ALPHA))
# Means of the same values in another order differ by rounding, which is no change.
_RELATIVE_TOLERANCE = 1e-12


class PairedTest(NamedTuple):
    mean: float
    rises: int
    falls: int
    p_value: float
    interval: Interval | None
    # The true difference that this many pairs would show with the chance POWER.
    detectable: float | None


def is_pass_fail(values: Values) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def wilson_interval(passes: float, count: int) -> Interval:
    centre = (passes + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(passes * (count - passes) / count + _Z**2 / 4) / (count + _Z**2)
    return (0 if passes == 0 else centre - margin), (1 if passes == count else centre + margin)


def mean_interval(values: Values) -> Interval | None:
    if len(values) and is_pass_fail(values):
        return wilson_interval(float(values.sum()), len(values))
    if len(values) < 2:
        return None
    return _around(float(values.mean()), _t(len(values), 1 - ALPHA / 2) * _standard_error(values))


def mcnemar_p_value(rises: int, falls: int) -> float:
    """Exact and two-sided."""
    return min(1.0, 2 * float(special.bdtr(min(rises, falls), rises + falls, 0.5)))


def differences(base: Values, new: Values) -> Values:
    change = new - base
    return np.where(np.abs(change) <= _RELATIVE_TOLERANCE * np.abs(base), 0, change)


def paired_test(base: Values, new: Values) -> PairedTest:
    """McNemar's test if every value is 0 or 1, else the paired t test. Needs at least one pair."""
    change = differences(base, new)
    count, mean = len(change), float(change.mean())
    rises, falls = int((change > 0).sum()), int((change < 0).sum())
    if is_pass_fail(base) and is_pass_fail(new):
        # Bonett and Price's interval: Wald's, with one more rise and one more fall.
        centre = (rises - falls) / (count + 2)
        error = math.sqrt(((rises + falls + 2) / (count + 2) - centre**2) / (count + 2))
        low, high = _around(centre, _Z * error)
        # Even with no noise it takes _FLIPS_MIN flips, and that many come only so often.
        flips = float(special.pdtri(_FLIPS_MIN - 1, 1 - POWER))
        detectable = min(1.0, max((_Z + _Z_POWER) * error + 1 / count, flips / count))
        return PairedTest(
            *(mean, rises, falls, mcnemar_p_value(rises, falls)),
            interval=(max(-1, min(low, mean)), min(1, max(high, mean))),
            detectable=detectable if count >= _FLIPS_MIN else None,
        )
    error = _standard_error(change) if count > 1 else 0
    if error <= _RELATIVE_TOLERANCE * abs(mean):
        # With no spread, t would call two equal steps certain. Only their signs are evidence.
        interval = (mean, mean) if count >= _FLIPS_MIN else None
        return PairedTest(mean, rises, falls, mcnemar_p_value(rises, falls), interval, None)
    critical = _t(count, 1 - ALPHA / 2)
    return PairedTest(
        *(mean, rises, falls),
        p_value=2 * float(special.stdtr(count - 1, -abs(mean) / error)),
        interval=_around(mean, critical * error),
        detectable=(critical + _t(count, POWER)) * error,
    )


def cohens_kappa(both: int, neither: int, only_first: int, only_second: int) -> float | None:
    """Agreement beyond chance between two raters, from how many rows each passed."""
    first, second = both + only_first, both + only_second
    by_chance = first * (neither + only_first) + second * (neither + only_second)
    return 2 * (both * neither - only_first * only_second) / by_chance if by_chance else None


def holm(p_values: Sequence[float]) -> list[bool]:
    """Which are significant, while the chance of any false alarm among them stays within ALPHA."""
    significant = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > ALPHA / (len(p_values) - rank):
            break
        significant[index] = True
    return significant


def _standard_error(values: Values) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def _t(count: int, quantile: float) -> float:
    return float(special.stdtrit(count - 1, quantile))


def _around(centre: float, margin: float) -> Interval:
    return centre - margin, centre + margin
