"""Choosing and ordering rows by their numbers. No I/O."""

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


def sort_keys(rows: Measurements, sort: str) -> Values:
    if not sort:
        return np.zeros(len(rows))
    name = sort.removeprefix("-")
    values = rows.named(name)
    return np.where(np.isnan(values), np.inf, values if name == sort else -values)


def chosen_positions(
    rows: Measurements, request: ListRowsRequest, keys: Values, after: tuple[float, int]
) -> NDArray[np.intp]:
    """In order, from after the row with this key and position."""
    key, position = after
    chosen = (keys > key) | ((keys == key) & (np.arange(len(rows)) >= position))
    if request.HasField("has_error"):
        chosen &= rows.has_error == request.has_error
    if request.score:
        values = rows.named(request.score)
        chosen &= values >= (request.min_score if request.HasField("min_score") else -np.inf)
        chosen &= values <= (request.max_score if request.HasField("max_score") else np.inf)
    indexes = np.flatnonzero(chosen)
    return indexes[np.argsort(keys[indexes], kind="stable")] + 1
