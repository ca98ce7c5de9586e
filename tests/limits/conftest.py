import resource

import pytest

from evaltrail.core.limits import MEGABYTE
from harness.memory import forget_peak, peak_mebibytes
from harness.stack import Stack
from tests.support import Api

SERVICES = ("gateway", "dataset", "experiment", "trace")
# It counts what is mapped and unused too, such as the stacks of threads.
CAP_BYTES = 2048 * MEGABYTE
GROWTH_MEBIBYTES_MAX = 640


@pytest.fixture(scope="package")
def capped_stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("capped")) as stack, Api(stack.url, stack.admin_key) as api:
        stack.api = api
        for name in SERVICES:
            stack.process(name).rlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        yield stack


@pytest.fixture
def capped(capped_stack):
    """The test fails if a service dies or swells, or takes no write afterwards."""
    pids = {name: capped_stack.state.processes[name] for name in SERVICES}
    for pid in pids.values():
        forget_peak(pid)
    before = {name: peak_mebibytes(pid) for name, pid in pids.items()}
    yield capped_stack
    assert pids.items() <= capped_stack.state.processes.items()
    growth = {name: peak_mebibytes(pid) - before[name] for name, pid in pids.items()}
    assert max(growth.values()) < GROWTH_MEBIBYTES_MAX, growth
    capped_stack.api.experiment([{"input": 1}])
