"""Reading an experiment's numbers, and remembering those that have not changed."""

import asyncio
from typing import Any

import msgspec
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from evaltrail.core.errors import TooLarge
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.experiment.rows.domain import MEASURES_MAX
from evaltrail.experiment.runs.reading import read_run
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.facts import Facts, facts_of
from evaltrail.experiment.summary.measurements import Mask, Measurements
from evaltrail.experiment.summary.statistics import Values

CACHE_BYTES_MAX = 128 * MEGABYTE
_ROWS_PER_READ = 20_000
# As the query read_measures packs them.
_KEYS = np.dtype(
    [
        *((name, ">i8") for name in ("position", "input", "expected", "item")),
        ("failed", "?"),
        ("size", ">i4"),
    ]
)
_decode_numbers = msgspec.json.Decoder(list[dict[str, float]]).decode


def _bytes_of(rows: Measurements) -> int:
    return 4096 + len(rows) * 8 * (5 + len(rows.scores) + len(rows.metrics))


async def _state_of(db: Db | Store, experiment_id: str) -> tuple[Any, ...]:
    return tuple(next(iter(await db.fetch(SQL["read_tally"], experiment_id)), (0, 0)))


class MeasurementReader:
    def __init__(self) -> None:
        self._cache = LRUCache[str, Measurements](CACHE_BYTES_MAX, _bytes_of)

    async def read_each(self, store: Store, *experiment_ids: str) -> list[Measurements]:
        """Side by side, each in a snapshot of its own, so that PostgreSQL uses several cores."""

        async def read(experiment_id: str) -> Measurements:
            known = self._cache.get(experiment_id)
            if known and known.state == await _state_of(store, experiment_id):
                return known
            async with store.snapshot() as db:
                return await self.read(db, experiment_id)

        return await asyncio.gather(*map(read, experiment_ids))

    async def read(self, db: Db, experiment_id: str) -> Measurements:
        """The caller's snapshot keeps the several reads consistent."""
        state = await _state_of(db, experiment_id)
        rows = self._cache.get(experiment_id)
        if rows is None or rows.state != state:
            self._cache.pop(experiment_id, None)
            rows = await _read(db, experiment_id, state)
            if _bytes_of(rows) <= CACHE_BYTES_MAX:
                self._cache[experiment_id] = rows
        return rows


async def _read(db: Db, experiment_id: str, state: tuple[Any, ...]) -> Measurements:
    count, revision, *run_state = state
    keys = np.zeros(count, _KEYS)
    scores: dict[str, Values] = {}
    metrics: dict[str, Values] = {}
    failed_scores: dict[str, Mask] = {}
    for start in range(0, count, _ROWS_PER_READ):
        ((packed, score_text, metric_text, failures),) = await db.fetch(
            SQL["read_measures"], experiment_id, start, start + _ROWS_PER_READ
        )
        part = np.frombuffer(packed, _KEYS)
        places = part["position"] - 1
        keys[places] = part
        _fill(scores, score_text, places, count)
        _fill(metrics, metric_text, places, count)
        for position, names in msgspec.json.decode(failures or "{}").items():
            for name in names:
                if name not in failed_scores:
                    _column(scores, name, count)
                    failed_scores[name] = np.zeros(count, np.bool_)
                failed_scores[name][int(position) - 1] = True
    _derive_duration(metrics)
    facts = Facts()
    if run_state and run_state[-1]:
        run = await read_run(db, experiment_id)
        facts = facts_of(run)
        for name in facts.methods:  # One that no row has is still to be shown.
            _column(scores, name, count)
        # A score that is about to be made anew may have come from another evaluator.
        for name, positions in await db.fetch(SQL["read_pending_scores"], experiment_id):
            places = np.array(positions) - 1
            _column(scores, name, count)[places] = np.nan
            if run.HasField("ended_at"):  # It was never made, which is not the same as skipped.
                failed_scores.setdefault(name, np.zeros(count, np.bool_))[places] = True
    return Measurements(
        input_keys=keys["input"].astype(np.int64),
        expected_keys=keys["expected"].astype(np.int64),
        item_keys=keys["item"].astype(np.int64),
        sizes=keys["size"].astype(np.int64),
        failed=keys["failed"].copy(),
        scores=scores,
        metrics=metrics,
        failed_scores=failed_scores,
        experiment_id=experiment_id,
        facts=facts,
        revision=revision,
        state=state,
    )


def _column(columns: dict[str, Values], name: str, count: int) -> Values:
    if name not in columns:
        if len(columns) == MEASURES_MAX:
            raise TooLarge(f"a summary covers at most {MEASURES_MAX} scores, and as many metrics")
        columns[name] = np.full(count, np.nan)
    return columns[name]


def _fill(columns: dict[str, Values], text: str, places: NDArray[Any], count: int) -> None:
    if ":" not in text:  # No row has any.
        return
    rows = _decode_numbers(text)
    for name in set[str]().union(*rows):
        _column(columns, name, count)[places] = [row.get(name, np.nan) for row in rows]


def _derive_duration(metrics: dict[str, Values]) -> None:
    start, end = metrics.pop("start", None), metrics.pop("end", None)
    if start is not None and end is not None:
        end[end < start] = np.nan  # As when a client sends 0 for an end that never came.
        given = metrics.get("duration")
        metrics["duration"] = (
            end - start if given is None else np.where(np.isnan(given), end - start, given)
        )
