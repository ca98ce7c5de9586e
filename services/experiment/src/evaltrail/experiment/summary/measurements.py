"""An experiment's numbers, as arrays with one element for each row. No I/O."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from evaltrail.core.errors import NotFound
from evaltrail.experiment.summary.facts import Facts
from evaltrail.experiment.summary.statistics import Values

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Measurements:
    """In the order of the rows. A key is 0, and a value NaN, where the row has none."""

    input_keys: NDArray[np.int64]
    expected_keys: NDArray[np.int64]
    item_keys: NDArray[np.int64]
    sizes: NDArray[np.int64]
    failed: Mask
    scores: dict[str, Values]
    metrics: dict[str, Values]
    # The rows whose scorer failed, for the scores that have any.
    failed_scores: dict[str, Mask] = field(default_factory=dict)
    experiment_id: str = ""
    facts: Facts = field(default_factory=Facts)
    revision: int = 0
    # Differs between any two states of the rows.
    state: Hashable = None

    def __len__(self) -> int:
        return len(self.failed)

    @cached_property
    def has_error(self) -> Mask:
        return reduce(np.logical_or, self.failed_scores.values(), self.failed)

    def find(self, name: str) -> Values | None:
        """The score of this name, else the metric."""
        return self.scores[name] if name in self.scores else self.metrics.get(name)

    def named(self, name: str) -> Values:
        values = self.find(name)
        if values is None:
            raise no_such_measure(name, self)
        return values

    def scores_of(self, rows: NDArray[np.intp]) -> "Measurements":
        """These rows alone, without their metrics."""
        return Measurements(
            input_keys=self.input_keys[rows],
            expected_keys=self.expected_keys[rows],
            item_keys=self.item_keys[rows],
            sizes=self.sizes[rows],
            failed=self.failed[rows],
            scores={name: values[rows] for name, values in self.scores.items()},
            metrics={},
            failed_scores={name: mask[rows] for name, mask in self.failed_scores.items()},
            experiment_id=self.experiment_id,
            facts=self.facts,
        )


def no_such_measure(name: str, rows: Measurements) -> NotFound:
    known = ", ".join(sorted([*rows.scores, *rows.metrics])) or "none"
    return NotFound(
        f'there is no score or metric "{name[:300]}" (there are: {known})', reason="SCORE_NOT_FOUND"
    )
