"""Whether a run's stopping test has reached a verdict."""

import math

from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core.store.store import Store
from evaltrail.experiment.summary import betting
from evaltrail.experiment.summary.computing import computed
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.stopping import changes_in_order

# Each look reads every row. One at each such growth keeps the work linear, and overshoots little.
_GROWTH = 1.02


def is_time_to_look(rows_before: int, rows: int) -> bool:
    return int(math.log(rows + 1, _GROWTH)) > int(math.log(rows_before + 1, _GROWTH))


async def is_settled(store: Store, measurements: MeasurementReader, run: Run) -> bool:
    if not run.HasField("stop_early"):
        return False
    async with store.snapshot() as db:
        new = await measurements.read(db, run.id)
        base = await measurements.read(db, run.base_experiment_id)
    return await computed(
        len(new) + len(base),
        lambda: (
            betting.settled_after(changes_in_order(base, new, run.stop_early.score)) is not None
        ),
    )
