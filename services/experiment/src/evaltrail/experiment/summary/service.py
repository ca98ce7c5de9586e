"""The RPCs that summarise an experiment and explain the result."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial

import numpy as np
from cachetools import LRUCache

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name
from evaltrail.core.rpc.calls import Call
from evaltrail.core.scanning import budgeted, scan
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1.experiment_pb2 import Review
from evaltrail.experiment.catalog.lookup import find_base, find_experiment, lower_is_better
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.computing import computed
from evaltrail.experiment.summary.explanations import GROUPS_MAX, agreement, break_down
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.summary import summarise

PASS_THRESHOLD_DEFAULT = 0.5
REMEMBERED_SUMMARIES_MAX = 256


class SummaryService:
    def __init__(self, store: Store, measurements: MeasurementReader) -> None:
        self._store = store
        self._measurements = measurements
        self._summaries = LRUCache[Hashable, api.Summary](REMEMBERED_SUMMARIES_MAX)

    async def get_summary(
        self, call: Call, request: api.GetSummaryRequest
    ) -> api.GetSummaryResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        listed_base = None
        if not request.no_base:
            listed_base = await find_base(self._store, call, experiment, request.compare_to)
        lower = frozenset(lower_is_better(experiment, listed_base))
        ids = (experiment.id, listed_base.id) if listed_base else (experiment.id,)
        sides = await self._measurements.read_each(self._store, *ids)
        new, base = sides[0], sides[1] if listed_base else None
        key = (tuple((side.experiment_id, side.state) for side in sides), lower)
        self._summaries[key] = summary = self._summaries.get(key) or await computed(
            len(new), summarise, new, base, lower
        )
        return api.GetSummaryResponse(summary=summary)

    async def get_breakdown(
        self, call: Call, request: api.GetBreakdownRequest
    ) -> api.GetBreakdownResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        if request.by != "tag" and not request.by.startswith("metadata."):
            raise Invalid('"by" must be "tag", or "metadata." and a key')
        listed_base = await find_base(self._store, call, experiment, request.compare_to)
        base_id, lower = (
            listed_base.id if listed_base else None,
            lower_is_better(experiment, listed_base),
        )
        async with self._store.snapshot() as db:
            new = await self._measurements.read(db, experiment.id)
            base = await self._measurements.read(db, base_id) if base_id else None
            groups = await _rows_by_value(db, experiment.id, request.by)
        largest = dict(sorted(groups.items(), key=lambda group: -len(group[1]))[:GROUPS_MAX])
        return api.GetBreakdownResponse(
            base_experiment_id=base_id,
            groups=await computed(len(new), break_down, new, base, largest, lower),
            total=len(groups),
            stop_reason=new.facts.stop_reason,
        )

    async def get_agreement(
        self, call: Call, request: api.GetAgreementRequest
    ) -> api.GetAgreementResponse:
        experiment = await find_experiment(self._store, call, request.experiment_id)
        check_name("score", request.score)
        name, against = request.score, request.against
        async with self._store.snapshot() as db:
            rows = await self._measurements.read(db, experiment.id)
            own, reviewed = rows.named(name).copy(), np.full(len(rows), np.nan)
            async for batch in scan(
                partial(db.fetch, budgeted(SQL["list_reviews"]), experiment.id)
            ):
                for row in batch:
                    review, index = Review.FromString(row["review"]), row["position"] - 1
                    if name in review.given.scores:
                        reviewed[index] = review.given.scores[name]
                        # A judge's score may itself have come as feedback.
                        own[index] = review.own.scores.get(name, own[index] if against else np.nan)
        threshold = request.threshold if request.HasField("threshold") else PASS_THRESHOLD_DEFAULT
        return agreement(own, rows.named(against) if against else reviewed, threshold)


async def _rows_by_value(db: Db, experiment_id: str, by: str) -> dict[str | None, list[int]]:
    key = by.removeprefix("metadata.")
    groups = defaultdict[str | None, list[int]](list)
    async for batch in scan(partial(db.fetch, budgeted(SQL["list_labels"]), experiment_id)):
        for position, tags, metadata, *_ in batch:
            if by == "tag":
                values = dict.fromkeys(tags or [None])
            else:
                member = jsontext.members(metadata).get(key)
                values = {member and jsontext.plain(member): None}
            for value in values:
                groups[value].append(position - 1)
    return groups
