"""Rows into cases, and cases into pairs. No I/O."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.statistics import Values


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


def changed_cases(
    base: Measurements, base_cases: Cases, new: Measurements, new_cases: Cases
) -> NDArray[np.bool_]:
    """The cases whose expected output is given on both sides, and differs."""

    def extremes(rows: Measurements, cases: Cases) -> NDArray[np.float64]:
        # A case's rows may expect different things, so compare the least and the greatest key.
        keys = np.where(rows.expected_keys == 0, np.nan, rows.expected_keys)
        result = np.full((2, cases.total), np.nan)
        np.fmin.at(result[0], cases.of_row, keys)
        np.fmax.at(result[1], cases.of_row, keys)
        return result

    differs = np.abs(extremes(base, base_cases) - extremes(new, new_cases)) > 0
    return np.asarray(differs.any(axis=0))
