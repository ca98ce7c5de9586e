"""The RPCs on saved evaluators, and finding a run's."""

from collections import Counter
from collections.abc import Sequence

from asyncpg import Record

from evaltrail.api.v1 import evaluator_pb2 as api
from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT
from evaltrail.core.errors import Invalid, Refusal
from evaltrail.core.ids import new_id
from evaltrail.core.rpc.calls import Call
from evaltrail.core.schemas.checking import Validator
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import experiment_pb2 as events
from evaltrail.experiment.connections.stored import connection_of
from evaltrail.experiment.evaluators import domain
from evaltrail.experiment.models.dialects import check_model
from evaltrail.experiment.shelf import CONNECTION, EVALUATOR

EVALUATORS_MAX = 50


def _evaluator(row: Record) -> api.Evaluator:
    evaluator = api.Evaluator(
        id=row["id"],
        project_id=row["project_id"],
        version=row["version"],
        created_at=timestamp(row["created_at"]),
    )
    evaluator.MergeFromString(row["details"])
    return evaluator


def check_evaluator_count(count: int) -> None:
    if count > EVALUATORS_MAX:
        raise Invalid(f"a run has at most {EVALUATORS_MAX} evaluators")


class EvaluatorService:
    def __init__(self, store: Store, validator: Validator) -> None:
        self._store = store
        self._validator = validator

    async def pinned(
        self, call: Call, project_id: str, ids: Sequence[str], unsaved: Sequence[api.Evaluator]
    ) -> list[api.Evaluator]:
        """A run's own copies of its evaluators."""
        check_evaluator_count(len(ids) + len(unsaved))
        evaluators = [
            _evaluator(await EVALUATOR.read(self._store, call, id_, project_id))
            for id_ in dict.fromkeys(ids)
        ]
        evaluators += map(domain.checked, unsaved)
        for evaluator in evaluators:
            evaluator.ClearField("live")
        for name, count in Counter(each.name for each in evaluators).items():
            if count > 1:
                raise Invalid(
                    f'two evaluators are named "{name}", and their scores would clash; rename one'
                )
        for evaluator in evaluators:
            try:
                await self._check_references(call, project_id, evaluator)
            except Refusal as refusal:
                raise refusal.at(f'the evaluator "{evaluator.name}"') from None
        return evaluators

    async def _check_references(
        self, call: Call, project_id: str, evaluator: api.Evaluator
    ) -> None:
        await self._validator.checked_schema("schema", evaluator.schema)
        if domain.is_judge(evaluator):
            row = await CONNECTION.read(self._store, call, evaluator.connection_id, project_id)
            if row["provider"] == PROVIDER_AGENT:
                raise Invalid(f'a judge needs a model, and "{row["name"]}" is an agent')
            check_model(connection_of(row), evaluator.model)

    async def _save(
        self, turn: Turn, call: Call, place: tuple[str, str, int], evaluator: api.Evaluator
    ) -> api.Evaluator:
        id_, project_id, version = place
        await EVALUATOR.require_free(turn.db, project_id, evaluator.name, id_)
        saved = events.EvaluatorSaved(evaluator_id=id_, name=evaluator.name, version=version)
        await turn.record(EVALUATOR.entry(call, saved, id_, project_id), details=evaluator)
        return _evaluator(await EVALUATOR.find(turn.db, call, id_))

    async def create_evaluator(
        self, call: Call, request: api.CreateEvaluatorRequest
    ) -> api.CreateEvaluatorResponse:
        if repeated := await self._store.first_response(call, api.CreateEvaluatorResponse):
            return repeated
        new = domain.checked(request.evaluator)
        project_id, id_ = await call.project(request.evaluator.project_id), new_id("eval")
        await self._check_references(call, project_id, new)

        async def create(turn: Turn) -> api.CreateEvaluatorResponse:
            saved = await self._save(turn, call, (id_, project_id, 1), new)
            return api.CreateEvaluatorResponse(evaluator=saved)

        return await self._store.execute(call, EVALUATOR.entity(project_id), create)

    async def list_evaluators(
        self, call: Call, request: api.ListEvaluatorsRequest
    ) -> api.ListEvaluatorsResponse:
        rows, cursor = await EVALUATOR.page(self._store, call, request)
        return api.ListEvaluatorsResponse(evaluators=map(_evaluator, rows), next_cursor=cursor)

    async def get_evaluator(
        self, call: Call, request: api.GetEvaluatorRequest
    ) -> api.GetEvaluatorResponse:
        row = await EVALUATOR.read(self._store, call, request.evaluator_id)
        return api.GetEvaluatorResponse(evaluator=_evaluator(row))

    async def update_evaluator(
        self, call: Call, request: api.UpdateEvaluatorRequest
    ) -> api.UpdateEvaluatorResponse:
        id_ = request.evaluator_id

        async def update(turn: Turn, row: Record) -> api.UpdateEvaluatorResponse:
            old = api.Evaluator.FromString(row["details"])
            new = domain.updated(old, request.evaluator)
            if new == old:
                return api.UpdateEvaluatorResponse(evaluator=_evaluator(row))
            await self._check_references(call, row["project_id"], new)
            saved = await self._save(turn, call, (id_, row["project_id"], row["version"] + 1), new)
            return api.UpdateEvaluatorResponse(evaluator=saved)

        return await EVALUATOR.change(self._store, call, id_, api.UpdateEvaluatorResponse, update)

    async def delete_evaluator(
        self, call: Call, request: api.DeleteEvaluatorRequest
    ) -> api.DeleteEvaluatorResponse:
        id_ = request.evaluator_id

        async def delete(turn: Turn, row: Record) -> api.DeleteEvaluatorResponse:
            deleted = events.EvaluatorDeleted(evaluator_id=id_, name=row["name"])
            await turn.record(EVALUATOR.entry(call, deleted, id_, row["project_id"]))
            return api.DeleteEvaluatorResponse()

        return await EVALUATOR.change(self._store, call, id_, api.DeleteEvaluatorResponse, delete)
