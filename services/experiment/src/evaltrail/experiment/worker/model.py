"""Asking one model for an answer, through its provider's passing failures."""

import asyncio
import random
from http import HTTPStatus

import aiohttp

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.run_pb2 import Run
from evaltrail.experiment.models.endpoint import Endpoint
from evaltrail.experiment.models.failures import CallFailed, CannotGoOn, TryAgain
from evaltrail.experiment.models.wire import Members, failed
from evaltrail.experiment.worker.lines import Line

ATTEMPTS_MAX = 5
# While other calls get through, or a quota is used up, being throttled is only a matter of waiting.
THROTTLED_ATTEMPTS_MAX = 100
OUTAGES_IN_A_ROW_MAX = 20
FIRST_WAIT_SECONDS = 0.5
WAIT_SECONDS_MAX = 120


class Model:
    def __init__(
        self, session: aiohttp.ClientSession, line: Line, run: Run, asker: Run | Evaluator
    ) -> None:
        self._session = session
        self._line = line
        self._run_id = run.id
        self._asker = asker
        self._endpoint: Endpoint | None = None
        self._has_answered = asker is run and run.progress.generated > 0
        self._outages_in_a_row = 0

    async def ask(self, question: Members, traceparent: str, *, has_failed_before: bool) -> Row:
        """The row has an output or an error. Raises CannotGoOn if every other call would fail."""
        # A retry puts all the troublesome items in a row, and that is no sign of an outage.
        give_up = failed if has_failed_before else self._outage
        line, attempts, call = self._line, 0, object()
        for tries in range(THROTTLED_ATTEMPTS_MAX):
            try:
                return await self._call(question, traceparent)
            except TryAgain as failure:
                problem, status, wait = str(failure), failure.status, failure.wait_seconds
            except CannotGoOn:
                raise
            except CallFailed as refusal:
                self._has_answered = True
                return give_up(str(refusal))
            self._has_answered |= status is not None
            if wait is None or not wait >= 0:
                wait = FIRST_WAIT_SECONDS * 2 ** min(tries, 4) * random.uniform(0.75, 1)
            if wait > WAIT_SECONDS_MAX:
                raise CannotGoOn(f"{problem} (it asks for a wait of {wait:,.0f} s)")
            is_throttled, successes = status == HTTPStatus.TOO_MANY_REQUESTS, line.successes
            if is_throttled:
                line.note_throttling(call, wait)
            if attempts + 1 == ATTEMPTS_MAX and not (is_throttled and line.is_out_of_quota):
                break
            await asyncio.sleep(wait)
            if not (is_throttled and (line.successes > successes or line.is_out_of_quota)):
                attempts = min(attempts + 1, ATTEMPTS_MAX - 1)
            elif wait < FIRST_WAIT_SECONDS:
                await asyncio.sleep(
                    FIRST_WAIT_SECONDS * random.uniform(0, 3 if line.is_out_of_quota else 1)
                )
        return give_up(problem)

    def _outage(self, problem: str) -> Row:
        """For a failure that is the provider's, not the item's."""
        self._outages_in_a_row += 1
        if self._has_answered and self._outages_in_a_row < OUTAGES_IN_A_ROW_MAX:
            return failed(problem)
        raise CannotGoOn(problem)

    async def _call(self, question: Members, traceparent: str) -> Row:
        line = self._line
        async with line.turn(self._run_id):
            if self._endpoint is None or self._endpoint.opened is not line.opened:
                asker = self._asker
                self._endpoint = Endpoint(self._session, line.opened, asker.model, asker.parameters)
            row = await self._endpoint.call(question, traceparent)
        line.note_success()
        self._has_answered, self._outages_in_a_row = True, 0
        return row
