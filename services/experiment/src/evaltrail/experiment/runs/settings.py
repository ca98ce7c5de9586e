"""What makes a run's settings valid. No I/O."""

import math

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name, check_names, check_range, check_size
from evaltrail.experiment.models.dialects import check_parameters

CONCURRENCY_DEFAULT = 8
CONCURRENCY_MAX = 1024
REPETITIONS_MAX = 100


def max_cost_of(
    request: api.StartRunRequest | api.RetryRunRequest | api.RescoreRunRequest,
) -> float | None:
    if not request.HasField("max_cost"):
        return None
    if not 0 < request.max_cost < math.inf:
        raise Invalid('"maxCost" must be a number of US dollars above 0')
    return request.max_cost


def settings_of(request: api.StartRunRequest) -> api.Run:
    """Those that refer to nothing else, with their defaults filled in."""
    check_size("the run's settings", request.ByteSize())
    check_name("datasetId", request.dataset_id)
    check_name("connectionId", request.connection_id)
    check_name("name", request.name or "unnamed")
    check_names("tag", request.tag)
    check_names("sendMetadata", request.send_metadata)
    check_parameters(request.parameters)
    check_range("concurrency", request.concurrency, CONCURRENCY_MAX)
    check_range("repetitions", request.repetitions, REPETITIONS_MAX)
    if request.HasField("sample") and request.sample.size < 1:
        raise Invalid('"sample.size" must be at least 1')
    if request.HasField("stop_early"):
        check_name("stopEarly.score", request.stop_early.score)
    return api.Run(
        dataset_id=request.dataset_id,
        connection_id=request.connection_id,
        sample=request.sample if request.sample.size else None,
        tag=request.tag,
        model=request.model,
        parameters=request.parameters or "{}",
        send_metadata=request.send_metadata,
        concurrency=request.concurrency or CONCURRENCY_DEFAULT,
        repetitions=request.repetitions or 1,
        max_cost=max_cost_of(request),
        reuse_outputs=request.reuse_outputs,
        stop_early=request.stop_early if request.stop_early.score else None,
        base_experiment_id=request.base_experiment_id or None,
    )
