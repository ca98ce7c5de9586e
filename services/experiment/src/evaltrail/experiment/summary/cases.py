"""Rows into cases, and cases into pairs. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaltrail.experiment.evaluators.domain import TIE
from evaltrail.experiment.summary.measurements import Mask, Measurements
from evaltrail.experiment.summary.statistics import Values, differences


class Cases(NamedTuple):
    """Which case each row of one experiment belongs to."""

    of_row: NDArray[np.intp]
    total: int

    def means(self, values: Values) -> Values:
        """NaN for a case with no value."""
        has_value = ~np.isnan(values)
        cases = self.of_row[has_value]
        counts = np.bincount(cases, minlength=self.total)
        sums = np.bincount(cases, values[has_value], self.total)
        means = np.full(self.total, np.nan)
        np.divide(sums, counts, out=means, where=counts > 0)
        return means

    def extremes(self, values: Values) -> Values:
        """Each case's least and greatest value, as two arrays. NaN for a case with no value."""
        result = np.full((2, self.total), np.nan)
        np.fmin.at(result[0], self.of_row, values)
        np.fmax.at(result[1], self.of_row, values)
        return result

    def having(self, rows: Mask | NDArray[np.intp] | slice = slice(None)) -> Mask:
        """The cases that have any of these rows."""
        return np.bincount(self.of_row[rows], minlength=self.total) > 0


def group_cases(*experiments: Measurements) -> list[Cases]:
    """Number the cases alike in all the experiments.

    A case is the rows that share an input and, if all rows with that input have one, an item.
    """
    inputs = np.concatenate([each.input_keys for each in experiments])
    items = np.concatenate([each.item_keys for each in experiments])
    distinct, numbers = np.unique(inputs, return_inverse=True)
    if items.any():
        lacks_item = np.bincount(numbers, items == 0) > 0
        keys = np.where(lacks_item[numbers], inputs, inputs ^ items)
        distinct, numbers = np.unique(keys, return_inverse=True)
    ends = np.cumsum([len(each) for each in experiments])
    return [Cases(part, len(distinct)) for part in np.split(numbers, ends[:-1])]


class Pairing:
    """The cases of a base and of a later experiment, numbered alike."""

    def __init__(self, base: Measurements, new: Measurements, cases: Sequence[Cases] = ()) -> None:
        self.base, self.new = cases or group_cases(base, new)
        # Whether the later one's rows are grouped as they would be alone.
        self.keeps_new_cases = bool(base.item_keys.all() or not new.item_keys.any())
        # A case's rows may expect different things, so compare the least and the greatest key.
        before, after = (
            numbered.extremes(np.where(rows.expected_keys == 0, np.nan, rows.expected_keys))
            for rows, numbered in ((base, self.base), (new, self.new))
        )
        # The cases whose expected output is given on both sides, and differs.
        self.changed: Mask = np.logical_or(*(np.abs(before - after) > 0))
        self._new_rows = new
        self.base_metrics, self.base_scores = base.metrics, dict(base.scores)
        # The scores that the two sides made in different ways.
        self.changed_scores = new.facts.changed_since(base.facts)
        if new.facts.base_id == base.experiment_id:  # The base ties with itself.
            self.base_scores |= dict.fromkeys(
                new.facts.preferences, np.where(base.failed, np.nan, TIE)
            )
            self.changed_scores -= new.facts.preferences

    def changed_for(self, name: str) -> Mask:
        return self.changed | (name in self.changed_scores)

    def moves(self, name: str) -> Values | None:
        """How far each case's mean moved. NaN for one that is not a pair."""
        before = self.base_scores.get(name, self.base_metrics.get(name))
        after = self._new_rows.find(name)
        if before is None or after is None:
            return None
        moved = differences(self.base.means(before), self.new.means(after))
        return np.where(self.changed_for(name), np.nan, moved)
