"""The RPC that scores live traffic, within the same limits as runs."""

import asyncio

from evaltrail.api.v1 import evaluator_pb2 as api
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.store import Store
from evaltrail.experiment.connections.stored import Vault
from evaltrail.experiment.evaluators.scoring import Scorer
from evaltrail.experiment.models.failures import CannotGoOn
from evaltrail.experiment.models.wire import Members, failed
from evaltrail.experiment.shelf import CONNECTION
from evaltrail.experiment.worker.model import Model
from evaltrail.experiment.worker.tools import Tools

# All live traffic takes its turn on a connection as one run would.
_LIVE = Run(id="live")
# Within the caller's own deadline, so that it gets an error to record and does not ask again.
_SECONDS_MAX = 100


class LiveService:
    def __init__(self, store: Store, vault: Vault, tools: Tools) -> None:
        self._store = store
        self._vault = vault
        self._tools = tools

    async def score_row(self, call: Call, request: api.ScoreRowRequest) -> api.ScoreRowResponse:
        async def ask(judge: api.Evaluator, question: Members) -> Row:
            opened = self._vault.open(await CONNECTION.read(self._store, call, judge.connection_id))
            model = Model(self._tools.session, self._tools.lines.follow(opened), _LIVE, judge)
            try:
                async with asyncio.timeout(_SECONDS_MAX):
                    return await model.ask(question, "", has_failed_before=False)
            except (CannotGoOn, TimeoutError) as failure:
                return failed(str(failure) or f"the judge took over {_SECONDS_MAX} s")

        response = api.ScoreRowResponse()
        scorer = Scorer(ask, self._tools.validator)
        await scorer.score(request.evaluator, request.row, "", response.row)
        return response
