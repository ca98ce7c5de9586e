"""What a summary must know of the run that made the rows. No I/O."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from evaltrail.api.v1.run_pb2 import Run
from evaltrail.experiment.evaluators.domain import is_pairwise, method_of
from evaltrail.experiment.runs.domain import has_every_row


class Facts(NamedTuple):
    """All empty for an experiment that is not a run."""

    base_id: str = ""
    # How each score was made.
    methods: Mapping[str, bytes] = {}
    lower_is_better: Set[str] = frozenset()
    # The scores that are a preference over the base.
    preferences: Set[str] = frozenset()
    repetitions: int = 1
    stop_reason: str | None = None
    # The score that its stopping test watches, unless it has gone to its end.
    watched_score: str | None = None

    def changed_since(self, base: "Facts") -> set[str]:
        return {name for name, own in self.methods.items() if base.methods.get(name, own) != own}


def facts_of(run: Run) -> Facts:
    preferences = {each.name for each in run.evaluators if is_pairwise(each)}
    against = dict.fromkeys(preferences, run.base_experiment_id.encode())
    return Facts(
        run.base_experiment_id,
        {each.name: method_of(each) + against.get(each.name, b"") for each in run.evaluators},
        {each.name for each in run.evaluators if each.lower_is_better},
        preferences,
        run.repetitions,
        run.stop_reason or None,
        None if has_every_row(run) else run.stop_early.score or None,
    )
