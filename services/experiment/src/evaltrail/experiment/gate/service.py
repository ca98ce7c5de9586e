"""The RPC that decides a gate, and its choice of a base."""

import math

from evaltrail.api.v1 import experiment_pb2 as api
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_names, check_size
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn, entry
from evaltrail.core.store.sql import Db
from evaltrail.core.store.store import Store
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.catalog.lookup import check_base, find_experiment, lower_is_better
from evaltrail.experiment.catalog.service import read_experiment, why_unfinished
from evaltrail.experiment.gate.checks import Side, is_sound, outcome_of, run_checks, shared_cases
from evaltrail.experiment.projection import EXPERIMENT
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.computing import computed
from evaltrail.experiment.summary.reading import MeasurementReader
from evaltrail.experiment.summary.summary import summarise

BRANCH_DEFAULT = "main"
CANDIDATES_MAX = 200


def _check_request(request: api.GateRequest) -> None:
    check_size("the request", request.ByteSize())
    if sum(map(bool, (request.base_experiment_id, request.base_branch, request.no_base))) > 1:
        raise Invalid("give only one of a base, a base branch and no base")
    if request.base_experiment_id == request.experiment_id:
        raise Invalid("an experiment cannot be its own base")
    for limits in (request.min, request.max_drop):
        check_names("a score's name", limits)
        if not all(map(math.isfinite, limits.values())):
            raise Invalid("a limit must be a finite number")


class GateService:
    def __init__(self, store: Store, measurements: MeasurementReader) -> None:
        self._store = store
        self._measurements = measurements

    async def gate(self, call: Call, request: api.GateRequest) -> api.GateResponse:
        listed = await find_experiment(self._store, call, request.experiment_id)
        _check_request(request)
        await check_base(self._store, call, request.base_experiment_id, listed.project_id)
        async with self._store.snapshot() as db:
            new = await self._side(db, listed.id)
            base, choice = await self._choose_base(db, request, new)
        summary = await computed(
            len(new.rows),
            summarise,
            new.rows,
            base.rows if base else None,
            lower_is_better(listed, base.experiment if base else None),
        )
        base_id, base_revision = (base.experiment.id, base.rows.revision) if base else (None, None)
        checks = [
            choice,
            *await computed(len(new.rows), lambda: list(run_checks(request, new, base, summary))),
        ]
        response = api.GateResponse(
            outcome=outcome_of(checks),
            checks=checks,
            experiment=new.experiment,
            base=base.experiment if base else None,
            summary=summary,
            revision=new.rows.revision,
            base_revision=base_revision,
        )
        decided = events.GateDecided(
            outcome=response.outcome,
            revision=response.revision,
            base_experiment_id=base_id,
            base_revision=base_revision,
        )

        async def record(turn: Turn) -> api.GateResponse:
            await turn.record(
                entry(call, decided, listed.target),
                details=events.GateRecord(request=request, checks=checks),
            )
            return response

        return await self._store.execute(call, listed.entity, record)

    async def _side(self, db: Db, experiment_id: str) -> Side:
        self._store.require_whole(EXPERIMENT.kind, experiment_id)
        experiment = await read_experiment(db, experiment_id)
        unfinished = await why_unfinished(db, experiment)
        return Side(experiment, await self._measurements.read(db, experiment_id), unfinished)

    async def _choose_base(
        self, db: Db, request: api.GateRequest, new: Side
    ) -> tuple[Side | None, api.Check]:
        def chosen(base: Side, why: str) -> tuple[Side, api.Check]:
            message = f'"{base.experiment.name}", {why}'
            return base, api.Check(name="base", outcome=api.OUTCOME_PASSED, message=message)

        if request.no_base:
            return None, api.Check(
                name="base", outcome=api.OUTCOME_PASSED, message="none, as asked"
            )
        if request.base_experiment_id:
            return chosen(await self._side(db, request.base_experiment_id), "as asked")
        branch = request.base_branch or BRANCH_DEFAULT
        wanted = f'finished experiment on the same cases from the branch "{branch}"'
        smaller = None
        for (id_,) in await db.fetch(
            SQL["list_branch_experiments"], new.experiment.id, branch, CANDIDATES_MAX
        ):
            candidate = await self._side(db, id_)
            if candidate.unfinished or not is_sound(candidate.rows):
                continue
            is_within, covers = shared_cases(candidate.rows, new.rows)
            if covers:
                return chosen(candidate, f"the newest {wanted}")
            # Either the cases have grown, or this was a trial of a few. A fuller one is better.
            smaller = smaller or (candidate if is_within else None)
        if smaller:
            return chosen(smaller, f"the newest {wanted}")
        return None, api.Check(
            name="base", outcome=api.OUTCOME_UNDECIDED, message=f"there is no {wanted}"
        )
