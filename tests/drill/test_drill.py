import pytest

from drill.faults import LEADER, Fault
from drill.report import report
from drill.running import run_drill


def kill(which, delay_seconds=0):
    return Fault("kill", which.partition("-")[0], which, delay_seconds)


# Those that take long overlap.
ROUNDS = [
    [kill("dataset-1"), kill("experiment-1"), kill("trace-1")],
    [
        Fault("kill", LEADER, "dataset"),
        Fault("stall", "experiment", "experiment-2", 0, 5),
        kill("worker-1"),
        kill("scheduler-1"),
    ],
    [kill("postgres-1", 0.3), kill("gateway-1", 0.3)],
    [Fault("wipe", "postgres", "postgres-1", 0.5), kill("dataset-2", 0.3)],
]


@pytest.mark.timeout(600)
async def test_a_short_drill_loses_and_doubles_nothing(tmp_path):
    history = await run_drill(tmp_path, ROUNDS, pause_seconds=0.05)

    assert history.problems == [], "\n".join(report(history))
    assert len(history.faults) == sum(map(len, ROUNDS))
    assert len({write.kind for write in history.writes if write.answer is not None}) == 14
