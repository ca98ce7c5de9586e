"""What the stopping test of a run looks at. No I/O."""

import numpy as np

from evaltrail.experiment.summary.cases import Pairing
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.statistics import Values


def changes_in_order(base: Measurements, new: Measurements, name: str) -> Values:
    """Each pair's change, in the order of the rows. A case counts once all its rows are there."""
    pairing = Pairing(base, new)
    moves = pairing.moves(name)
    if moves is None:
        return np.empty(0)
    repetitions = new.facts.repetitions
    cases = pairing.new.of_row[: len(new) // repetitions * repetitions]
    changes = moves[cases[np.sort(np.unique(cases, return_index=True)[1])]]
    return changes[~np.isnan(changes)]
