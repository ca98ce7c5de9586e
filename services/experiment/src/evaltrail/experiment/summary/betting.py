"""A test that stays valid however often it is looked at. No I/O.

Several gamblers each stake a fixed share of their wealth on every case's change, half of them on a
rise and half on a fall. If nothing has changed the game is fair, and by Ville's inequality their
mean wealth ever reaches 1/ALPHA with a chance of at most ALPHA. Changes are from -1 to 1.
"""

import math
from bisect import bisect_left

import numpy as np
from scipy import special

from evaltrail.experiment.summary.statistics import ALPHA, Interval, Values

_STAKES = np.array([sign * share for share in (0.1, 0.3, 0.5, 0.7, 0.9) for sign in (1, -1)])
_ENOUGH = -math.log(ALPHA)
_STEPS = 1 << 14


def _log_wealth(changes: Values, mean: float = 0) -> Values:
    """After each change, in a game that is fair if the true mean is this one."""
    gains = np.log1p(np.outer(changes - mean, _STAKES / (1 + abs(mean))))
    return np.asarray(special.logsumexp(gains.cumsum(axis=0), axis=1) - math.log(len(_STAKES)))


def settled_after(changes: Values) -> int | None:
    """How many of the changes it took to reach a verdict."""
    if not len(changes):
        return None
    reached = np.flatnonzero(_log_wealth(changes) >= _ENOUGH)
    return int(reached[0]) + 1 if len(reached) else None


def stopped_test(changes: Values) -> tuple[float, Interval]:
    """The p-value and the interval. Changes that came after the verdict took no part in it."""
    if not len(changes):
        return 1, (-1, 1)
    changes = changes[: settled_after(changes)]
    mean = float(changes.mean())

    def bound(end: int) -> float:
        """The nearest mean toward `end` that the game rules out."""
        tried = np.linspace(mean, end, _STEPS)
        found = bisect_left(tried, True, key=lambda m: _log_wealth(changes, m)[-1] >= _ENOUGH)
        return float(tried[max(found - 1, 0)])

    return min(1, math.exp(-_log_wealth(changes).max())), (bound(-1), bound(1))
