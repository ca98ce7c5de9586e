"""From a request to a run that has pinned all that it refers to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evaltrail.api.v1 import run_pb2 as api
from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT, Connection
from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_size
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.store import Store
from evaltrail.experiment.catalog.lookup import check_base, find_version
from evaltrail.experiment.connections.stored import connection_of
from evaltrail.experiment.evaluators.domain import is_judge, is_pairwise
from evaltrail.experiment.evaluators.service import EvaluatorService
from evaltrail.experiment.models.dialects import check_model
from evaltrail.experiment.models.prices import cost_of
from evaltrail.experiment.models.wire import Tokens
from evaltrail.experiment.prompts.service import pinned_prompt
from evaltrail.experiment.runs.items import item_count_of
from evaltrail.experiment.runs.settings import settings_of
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.sql import SQL
from evaltrail.experiment.summary.facts import facts_of
from evaltrail.experiment.summary.reading import MeasurementReader


class Plan(NamedTuple):
    run: api.Run
    dataset_name: str
    # Those of the model and of the judges, by id.
    connections: dict[str, Connection]


def models_of(run: api.Run) -> list[api.Run | Evaluator]:
    """The run and its judges, each of which names a connection, a model and parameters."""
    return [run, *filter(is_judge, run.evaluators)]


def unpriced(
    models: Sequence[api.Run | Evaluator], connections: dict[str, Connection]
) -> Iterator[str]:
    """An agent tells its own cost."""
    for id_, model in dict.fromkeys((each.connection_id, each.model) for each in models):
        connection = connections[id_]
        if (
            connection.provider != PROVIDER_AGENT
            and cost_of(connection, model, Tokens(0, 0)) is None
        ):
            yield f'"{model}" has no known price; add it to the "prices" of "{connection.name}"'


class Planner:
    def __init__(
        self,
        store: Store,
        peers: Peers,
        evaluators: EvaluatorService,
        measurements: MeasurementReader,
    ) -> None:
        self._store = store
        self._peers = peers
        self._evaluators = evaluators
        self._measurements = measurements

    async def plan(self, call: Call, request: api.StartRunRequest) -> Plan:
        run = settings_of(request)
        pinned = await find_version(
            self._peers, call, run.dataset_id, request.dataset_version, run.tag
        )
        run.project_id, run.dataset_version = pinned.project_id, pinned.version.version
        available = pinned.version.item_count
        run.progress.total = min(available, run.sample.size or available) * run.repetitions
        if prompt := await pinned_prompt(self._store, run.project_id, request.prompt):
            run.prompt.CopyFrom(prompt)
        await self.add_evaluators(call, run, request)
        connections = await self.connections(call, run, models_of(run))
        check_model(connections[run.connection_id], run.model)
        if run.send_metadata and connections[run.connection_id].provider != PROVIDER_AGENT:
            raise Invalid('"sendMetadata" is for agents; for a model, use {{metadata.key}}')
        await check_base(self._store, call, run.base_experiment_id, run.project_id)
        if run.HasField("stop_early"):
            await self._check_stop_early(run)
        return Plan(run, pinned.dataset_name, connections)

    async def add_evaluators(
        self,
        call: Call,
        run: api.Run,
        request: api.StartRunRequest | api.RescoreRunRequest,
        base_id: str = "",
    ) -> list[str]:
        """They replace those of the same names, which are returned.

        A pairwise judge gets this base, unless other scores are tied to the one that the run has.
        """
        added = await self._evaluators.pinned(
            call, run.project_id, request.evaluator_ids, request.evaluators
        )
        names = [each.name for each in added]
        is_tied = run.HasField("stop_early") or any(
            is_pairwise(each) for each in run.evaluators if each.name not in names
        )
        evaluators = {each.name: each for each in (*run.evaluators, *added)}
        kept = api.Run(evaluators=evaluators.values())
        run.ClearField("evaluators")
        run.MergeFrom(kept)
        check_size("the run with its prompt and evaluators", run.ByteSize())
        if any(map(is_pairwise, added)):
            if base_id and not is_tied:
                run.base_experiment_id = base_id
            await self._choose_base(run, "a pairwise judge")
            await check_base(self._store, call, run.base_experiment_id, run.project_id)
        return names

    async def connections(
        self, call: Call, run: api.Run, models: Sequence[api.Run | Evaluator]
    ) -> dict[str, Connection]:
        return {
            id_: connection_of(await CONNECTION.read(self._store, call, id_, run.project_id))
            for id_ in dict.fromkeys(each.connection_id for each in models)
        }

    async def _choose_base(self, run: api.Run, what: str) -> None:
        if run.base_experiment_id:
            return
        found = await self._store.fetch(
            SQL["find_whole_run"],
            run.dataset_id,
            run.number or None,
            api.RUN_STATUS_COMPLETED,
            item_count_of(run),
        )
        if not found:
            raise Invalid(
                f'{what} needs a base; give "baseExperimentId", or first run the dataset whole',
                reason="NO_BASE",
            )
        run.base_experiment_id = found[0]["id"]

    async def _check_stop_early(self, run: api.Run) -> None:
        name = run.stop_early.score
        if name not in (names := [each.name for each in run.evaluators]):
            raise Invalid(
                f'"stopEarly.score" must name an evaluator; it has {", ".join(names) or "none"}'
            )
        await self._choose_base(run, '"stopEarly"')
        facts = facts_of(run)
        if name in facts.preferences:
            return
        async with self._store.snapshot() as db:
            base = await self._measurements.read(db, run.base_experiment_id)
        if np.isnan(base.scores.get(name, np.nan)).all() or name in facts.changed_since(base.facts):
            raise Invalid(
                f'"stopEarly" compares "{name}" with the base {run.base_experiment_id}, which'
                " lacks that score or made it another way; rescore the base first",
                reason="NO_BASE",
            )
