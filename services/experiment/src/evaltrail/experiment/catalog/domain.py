"""What makes an experiment's description valid, and how a taken name gets a number. No I/O."""

from collections.abc import Container
from itertools import count

from evaltrail.api.v1.experiment_pb2 import Experiment, UpdateExperimentRequest
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_names, check_size, check_text


def check_details(details: Experiment) -> None:
    check_size("the experiment's description", details.ByteSize())
    check_text("description", details.description)
    jsontext.check("parameters", details.parameters)
    jsontext.check("metadata", details.metadata)
    jsontext.check_object("repoInfo", details.repo_info)
    check_text("repoInfo.branch", branch_of(details) or "")
    if details.planned_row_count < 0:
        raise Invalid('"plannedRowCount" is negative')
    check_names("tags", details.tags)
    check_names("lowerIsBetter", details.lower_is_better)


def updated(details: Experiment, request: UpdateExperimentRequest) -> Experiment:
    result = Experiment()
    result.CopyFrom(details)
    result.metadata = request.metadata or details.metadata
    if request.HasField("description"):
        result.description = request.description
    if request.HasField("tags"):
        result.tags[:] = request.tags.values
    if request.HasField("lower_is_better"):
        result.lower_is_better[:] = request.lower_is_better.values
    check_details(result)
    return result


def branch_of(details: Experiment) -> str | None:
    branch = jsontext.members(details.repo_info).get("branch")
    return jsontext.plain(branch) if branch and bytes(branch) not in (b"null", b'""') else None


def free_name(name: str, taken: Container[str]) -> str:
    if name not in taken:
        return name
    return next(numbered for n in count(2) if (numbered := f"{name}-{n}") not in taken)
