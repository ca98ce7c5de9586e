"""Finding the base's output for each task that a pairwise judge will score."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from asyncpg import Record

from evaltrail.api.v1.work_pb2 import Task
from evaltrail.core import jsontext
from evaltrail.core.store.sql import Db
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.measurements import Measurements


async def add_base_outputs(db: Db, base: Measurements, tasks: Sequence[Task]) -> None:
    """From a row of the same case, and of the same repetition if there is one."""
    keys = [jsontext.value_key(task.row.input) for task in tasks]
    positions = np.flatnonzero(np.isin(base.input_keys, keys) & ~base.failed) + 1
    cases = defaultdict[tuple[int, str | None], list[Record]](list)
    for row in await db.fetch(SQL["pick_row_ids"], base.experiment_id, positions.tolist()):
        cases[row["input_key"], row["dataset_item_id"]].append(row)
    chosen = []
    for task, key in zip(tasks, keys, strict=True):
        if rows := cases[key, task.row.dataset_item_id] or cases[key, None]:
            row = next((each for each in rows if each["id"] == task.row.id), rows[0])
            chosen.append((task, row["position"]))
    found = await db.fetch(SQL["pick_rows"], base.experiment_id, [at for _, at in chosen], 0)
    for (task, _), row in zip(chosen, found, strict=True):
        task.base_output = row["output"]
