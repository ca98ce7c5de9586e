"""What a summary must know of the run that made the rows. No I/O."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from evaltrail.api.v1.run_pb2 import STOP_CAUSE_VERDICT, Run
from evaltrail.experiment.evaluators.domain import is_pairwise, method_of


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
    # The score whose verdict stopped it.
    settled_score: str | None = None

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
        run.stop_early.score if run.stop_cause == STOP_CAUSE_VERDICT else None,
    )
