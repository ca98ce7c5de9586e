"""An experiment's numbers, as arrays with one element for each row."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from evaltrail.core.errors import TooLarge
from evaltrail.core.store.sql import Db
from evaltrail.experiment.rows.domain import MEASURES_MAX
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.statistics import Values

_ROWS_PER_READ = 20_000
# As the query read_measures packs them.
_KEYS = np.dtype(
    [("position", ">i8"), ("input", ">i8"), ("expected", ">i8"), ("item", ">i8"), ("failed", "?")]
)
_decode_numbers = msgspec.json.Decoder(list[dict[str, float]]).decode


@dataclass(frozen=True)
class Measurements:
    """In the order of the rows. A key is 0, and a value NaN, where the row has none."""

    input_keys: NDArray[np.int64]
    expected_keys: NDArray[np.int64]
    item_keys: NDArray[np.int64]
    failed: NDArray[np.bool_]
    scores: dict[str, Values]
    metrics: dict[str, Values]

    def __len__(self) -> int:
        return len(self.failed)


async def read_measurements(db: Db, experiment_id: str) -> Measurements:
    """The caller's transaction keeps the several reads consistent."""
    count = await db.fetchval(SQL["read_tally"], experiment_id) or 0
    keys = np.zeros(count, _KEYS)
    scores: dict[str, Values] = {}
    metrics: dict[str, Values] = {}
    for start in range(0, count, _ROWS_PER_READ):
        ((packed, score_text, metric_text),) = await db.fetch(
            SQL["read_measures"], experiment_id, start, start + _ROWS_PER_READ
        )
        part = np.frombuffer(packed, _KEYS)
        places = part["position"] - 1
        keys[places] = part
        _fill(scores, score_text, places, count)
        _fill(metrics, metric_text, places, count)
    _derive_duration(metrics)
    return Measurements(
        keys["input"].astype(np.int64),
        keys["expected"].astype(np.int64),
        keys["item"].astype(np.int64),
        keys["failed"].copy(),
        scores,
        metrics,
    )


def _fill(columns: dict[str, Values], text: str, places: NDArray[Any], count: int) -> None:
    rows = _decode_numbers(text)
    for name in set[str]().union(*rows):
        if name not in columns:
            if len(columns) == MEASURES_MAX:
                raise TooLarge(
                    f"a summary covers at most {MEASURES_MAX} scores, and as many metrics"
                )
            columns[name] = np.full(count, np.nan)
        columns[name][places] = [row.get(name, np.nan) for row in rows]


def _derive_duration(metrics: dict[str, Values]) -> None:
    start, end = metrics.pop("start", None), metrics.pop("end", None)
    if start is not None and end is not None:
        given = metrics.get("duration")
        metrics["duration"] = (
            end - start if given is None else np.where(np.isnan(given), end - start, given)
        )
