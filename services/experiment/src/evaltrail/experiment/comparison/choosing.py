"""Which cases to show, and in what order. No I/O."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.experiment.summary.cases import Cases, Pairing, group_cases
from evaltrail.experiment.summary.measurements import Measurements, no_such_measure
from evaltrail.experiment.summary.statistics import Values
from evaltrail.experiment.summary.summary import is_lower_better

# Above any row's index, so that an experiment's number and an index make one key.
_EXPERIMENT_STEP = 1 << 40


class CaseRows(NamedTuple):
    """One experiment's rows, sorted by their case."""

    rows: NDArray[np.int32]
    # Where each case's rows begin, and where the last one's end.
    starts: NDArray[np.int32]

    @classmethod
    def of(cls, numbered: Cases) -> "CaseRows":
        counts = np.bincount(numbered.of_row + 1, minlength=numbered.total + 1)
        rows = np.argsort(numbered.of_row, kind="stable")
        return cls(rows.astype(np.int32), counts.cumsum(dtype=np.int32))

    def find(self, cases: NDArray[np.intp]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """The rows of these cases, and for each its case's place among them."""
        counts = self.starts[cases + 1] - self.starts[cases]
        places = np.repeat(np.arange(len(cases)), counts)
        shifts = self.starts[cases] - (counts.cumsum() - counts)
        return self.rows[np.arange(len(places)) + shifts[places]], places


class Choice(NamedTuple):
    """The cases are sorted by rank, then by first row. Writing other rows moves neither."""

    experiments: list[CaseRows]
    cases: NDArray[np.intp]
    # By case.
    first_rows: NDArray[np.int64]
    ranks: Values | None = None

    def place_of(self, index: int) -> tuple[float, int]:
        case = self.cases[index]
        return 0.0 if self.ranks is None else float(self.ranks[case]), int(self.first_rows[case])

    def index_after(self, place: tuple[float, int]) -> int:
        return bisect_right(range(len(self.cases)), place, key=self.place_of)


def _in_order_written(numbered: Sequence[Cases]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    first_rows = np.full(numbered[0].total, np.iinfo(np.int64).max)
    for number, each in enumerate(numbered):
        np.minimum.at(
            first_rows, each.of_row, number * _EXPERIMENT_STEP + np.arange(len(each.of_row))
        )
    return np.argsort(first_rows), first_rows


def compared_cases(
    experiments: Sequence[Measurements],
    lower_is_better: Sequence[Container[str]],
    filter_: int,
    score: str,
) -> Choice:
    if score and all(each.find(score) is None for each in experiments):
        raise no_such_measure(score, experiments[-1])
    numbered = group_cases(*experiments)
    cases, first_rows = _in_order_written(numbered)
    case_rows = list(map(CaseRows.of, numbered))
    if not filter_:
        return Choice(case_rows, cases, first_rows)
    base, chosen = experiments[0], np.zeros(len(cases), np.bool_)
    for new, new_cases, lower in zip(
        experiments[1:], numbered[1:], lower_is_better[1:], strict=True
    ):
        if filter_ == api.CASE_FILTER_FAILED:
            chosen |= new_cases.having(new.has_error) & ~numbered[0].having(base.has_error)
            continue
        pairing = Pairing(base, new, (numbered[0], new_cases))
        for name in [score] if score else new.scores:
            if (moves := pairing.moves(name)) is None:
                continue
            gains = -moves if is_lower_better(name, new, base, lower) else moves
            if filter_ != api.CASE_FILTER_REGRESSED:
                chosen |= gains > 0
            if filter_ != api.CASE_FILTER_IMPROVED:
                chosen |= gains < 0
    return Choice(case_rows, cases[chosen[cases]], first_rows)


def flipping_cases(rows: Measurements, score: str) -> Choice:
    numbered = group_cases(rows)
    spreads = np.zeros(numbered[0].total)
    for values in [rows.named(score)] if score else rows.scores.values():
        lowest, highest = numbered[0].extremes(values)
        spreads = np.fmax(spreads, highest - lowest)
    cases, first_rows = _in_order_written(numbered)
    cases = cases[spreads[cases] > 0]
    cases = cases[np.argsort(-spreads[cases], kind="stable")]
    return Choice([CaseRows.of(numbered[0])], cases, first_rows, -spreads)
