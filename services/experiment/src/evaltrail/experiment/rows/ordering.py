"""Choosing and ordering rows by their numbers. No I/O."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaltrail.api.v1.experiment_pb2 import ListRowsRequest
from evaltrail.core.errors import Invalid
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.statistics import Values


def needs_numbers(request: ListRowsRequest) -> bool:
    if not request.score and (request.HasField("min_score") or request.HasField("max_score")):
        raise Invalid('"minScore" and "maxScore" need a "score"')
    return bool(request.score or request.sort or request.HasField("has_error"))


class Order(NamedTuple):
    """The chosen rows, by their key and then by their position."""

    keys: Values
    positions: NDArray[np.intp]

    def rank_after(self, key: float, position: int) -> int:
        start, end = np.searchsorted(self.keys, key), np.searchsorted(self.keys, key, "right")
        return int(start + np.searchsorted(self.positions[start:end], position, "right"))

    def place_of(self, rank: int) -> tuple[float, int]:
        return float(self.keys[rank - 1]), int(self.positions[rank - 1])


class Wanted(NamedTuple):
    """All of a request that bears on the order."""

    sort: str
    has_error: bool | None
    score: str
    min_score: float
    max_score: float

    @classmethod
    def by(cls, request: ListRowsRequest) -> "Wanted":
        return cls(
            request.sort,
            request.has_error if request.HasField("has_error") else None,
            request.score,
            request.min_score if request.HasField("min_score") else -np.inf,
            request.max_score if request.HasField("max_score") else np.inf,
        )


def _sort_keys(rows: Measurements, sort: str) -> Values:
    if not sort:
        return np.zeros(len(rows))
    name = sort.removeprefix("-")
    values = rows.named(name)
    return np.where(np.isnan(values), np.inf, values if name == sort else -values)


def order_of(rows: Measurements, wanted: Wanted) -> Order:
    keys, chosen = _sort_keys(rows, wanted.sort), np.ones(len(rows), np.bool_)
    if wanted.has_error is not None:
        chosen &= rows.has_error == wanted.has_error
    if wanted.score:
        values = rows.named(wanted.score)
        chosen &= (values >= wanted.min_score) & (values <= wanted.max_score)
    indexes = np.flatnonzero(chosen)
    indexes = indexes[np.argsort(keys[indexes], kind="stable")]
    return Order(keys[indexes], indexes + 1)
