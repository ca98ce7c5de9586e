"""The RPCs that list cases with their rows."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.errors import Invalid, TooLarge
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE, too_large
from evaltrail.core.paging import Int64, cursor_of, offset_of, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import PAGE_BYTES_MAX
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.experiment.catalog.lookup import find_experiment, lower_is_better
from evaltrail.experiment.catalog.service import read_experiment
from evaltrail.experiment.comparison.choosing import Choice, compared_cases, flipping_cases
from evaltrail.experiment.erasure.numbering import read_numbering, require_numbering
from evaltrail.experiment.rows.table import row_of
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.computing import computed
from evaltrail.experiment.summary.measurements import Measurements
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.summary import summarise

EXPERIMENTS_MAX = 5
CACHE_BYTES_MAX = 48 * MEGABYTE

_Compared = tuple[Choice, list[api.Summary]]


class _Cursor(NamedTuple):
    rank: float
    first_row: Int64
    numbering: str = ""


def _bytes_of(compared: _Compared) -> int:
    choice, summaries = compared
    arrays = choice.cases.nbytes + choice.first_rows.nbytes
    arrays += sum(each.rows.nbytes + each.starts.nbytes for each in choice.experiments)
    return arrays + sum(4096 + 4 * each.ByteSize() for each in summaries)


class ComparisonService:
    def __init__(self, store: Store, measurements: MeasurementReader) -> None:
        self._store = store
        self._measurements = measurements
        self._compared = LRUCache[Hashable, _Compared](CACHE_BYTES_MAX, _bytes_of)

    async def compare_experiments(
        self, call: Call, request: api.CompareExperimentsRequest
    ) -> api.CompareExperimentsResponse:
        ids = [id_.strip() for listed in request.experiment_ids for id_ in listed.split(",")]
        if not 2 <= len(ids) <= EXPERIMENTS_MAX or len(set(ids)) < len(ids):
            raise Invalid(f'"experimentIds" must name 2 to {EXPERIMENTS_MAX} different experiments')
        listed = [await find_experiment(self._store, call, id_) for id_ in ids]
        lower = [frozenset(lower_is_better(listed[0], each)) for each in listed]
        size = page_size(request.limit)
        response = api.CompareExperimentsResponse()
        async with self._store.snapshot() as db:
            response.experiments.extend([await read_experiment(db, id_) for id_ in ids])
            measured = {id_: await self._measurements.read(db, id_) for id_ in ids}
            choice, summaries = await self._compare(measured, lower, request)
            numbering = await read_numbering(db, *ids)
            start = _start(choice, request.cursor, numbering) or offset_of(request.page, size)
            end = await _add_cases(db, measured, choice, start, size, response.rows.add)
        if request.page and end is not None and end < start + size:
            raise TooLarge(
                'these rows are too large for a whole page; lower "limit", or use "cursor"'
            )
        response.summaries.extend(summaries)
        response.MergeFrom(
            api.CompareExperimentsResponse(
                total=len(choice.cases), next_cursor=_cursor(choice, end, numbering)
            )
        )
        return response

    async def _compare(
        self,
        measured: Mapping[str, Measurements],
        lower: list[frozenset[str]],
        request: api.CompareExperimentsRequest,
    ) -> _Compared:
        """Remembered, so that further pages do not work through every row again."""
        (base_id, base), *_ = measured.items()

        def compare() -> _Compared:
            summaries = [
                summarise(rows, None if id_ == base_id else base, names)
                for (id_, rows), names in zip(measured.items(), lower, strict=True)
            ]
            return compared_cases(
                [*measured.values()], lower, request.filter, request.score
            ), summaries

        key = (
            *((id_, rows.state) for id_, rows in measured.items()),
            *lower,
            request.filter,
            request.score,
        )
        result = self._compared.get(key) or await computed(
            sum(map(len, measured.values())), compare
        )
        if _bytes_of(result) <= CACHE_BYTES_MAX:
            self._compared[key] = result
        return result

    async def list_flips(self, call: Call, request: api.ListFlipsRequest) -> api.ListFlipsResponse:
        id_ = (await find_experiment(self._store, call, request.experiment_id)).id
        response = api.ListFlipsResponse()
        async with self._store.snapshot() as db:
            rows = await self._measurements.read(db, id_)
            choice = await computed(len(rows), flipping_cases, rows, request.score)
            numbering = await read_numbering(db, id_)
            start = _start(choice, request.cursor, numbering)
            end = await _add_cases(
                db, {id_: rows}, choice, start, page_size(request.limit), response.cases.add
            )
        response.MergeFrom(
            api.ListFlipsResponse(
                total=len(choice.cases), next_cursor=_cursor(choice, end, numbering)
            )
        )
        return response


def _start(choice: Choice, cursor: str, numbering: str) -> int:
    place = read_cursor(cursor, _Cursor)
    if place is None:
        return 0
    require_numbering(numbering, place.numbering)
    return choice.index_after(place[:2])


def _cursor(choice: Choice, end: int | None, numbering: str) -> str | None:
    return cursor_of((*choice.place_of(end - 1), numbering)) if end else None


async def _add_cases(
    db: Db,
    measured: Mapping[str, Measurements],
    choice: Choice,
    start: int,
    size: int,
    add: Callable[[], api.Case],
) -> int | None:
    """Add a page of the chosen cases. Returns where the next begins, if there is one."""
    cases = choice.cases[start : start + size]
    located = [each.find(cases) for each in choice.experiments]
    sizes = np.zeros(len(cases))
    for rows, (indexes, places) in zip(measured.values(), located, strict=True):
        sizes += np.bincount(places, rows.sizes[indexes], len(cases))
    if len(cases) and sizes[0] > FILE_BYTES_MAX:
        raise too_large("the size of one case's rows", FILE_BYTES_MAX)
    count = min(len(cases), max(1, int(np.searchsorted(sizes.cumsum(), PAGE_BYTES_MAX))))
    page = [add() for _ in range(count)]
    for id_, (indexes, places) in zip(measured, located, strict=True):
        adders, fits = [case.results[id_].values.add for case in page], places < count
        found = await db.fetch(SQL["pick_rows"], id_, (indexes[fits] + 1).tolist(), 0)
        for place, record in zip(places[fits].tolist(), found, strict=True):
            row_of(record, adders[place])
            if not page[place].input:
                page[place].input = record["input"]
    return start + count if start + count < len(choice.cases) else None
