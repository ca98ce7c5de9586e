"""What explains a result: its groups of rows, and whether its judge can be trusted. No I/O."""

from collections.abc import Container, Mapping

import numpy as np

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.experiment.summary.cases import group_cases
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.statistics import Values, cohens_kappa
from evaltrail.experiment.summary.summary import judge, measure_all

GROUPS_MAX = 100


def break_down(
    new: Measurements,
    base: Measurements | None,
    rows_by_value: Mapping[str | None, list[int]],
    lower_is_better: Container[str],
) -> list[api.Group]:
    numbered = group_cases(new) if base is None else group_cases(new, base)
    groups = []
    for value, indexes in rows_by_value.items():
        rows, base_part = np.array(indexes), None
        if base is not None:  # By case, since the base may lack the tags.
            is_in_group = numbered[0].having(rows)[numbered[1].of_row]
            base_part = base.scores_of(np.flatnonzero(is_in_group))
        summary = measure_all(new.scores_of(rows), base_part, lower_is_better)
        groups.append(
            api.Group(
                value=value,
                row_count=len(rows),
                error_count=summary.error_count,
                scores=summary.scores,
            )
        )
    # Among many groups, some would look changed by chance alone.
    judge(score for group in groups for score in group.scores)
    return groups


def agreement(own: Values, reviewed: Values, threshold: float) -> api.GetAgreementResponse:
    has_both = ~np.isnan(own + reviewed)
    outcomes = (own[has_both] >= threshold) + 2 * (reviewed[has_both] >= threshold)
    neither, only_own, only_reviewed, both = np.bincount(outcomes, minlength=4).tolist()
    return api.GetAgreementResponse(
        count=len(outcomes),
        agreement=(both + neither) / len(outcomes) if len(outcomes) else None,
        kappa=cohens_kappa(both, neither, only_own, only_reviewed),
        both_pass=both,
        both_fail=neither,
        only_score_passes=only_own,
        only_reviewers_pass=only_reviewed,
    )
