"""One call to a model or an agent, and what its outcome means."""

import asyncio
import time
from http import HTTPStatus

import aiohttp
import msgspec

from evaltrail.api.v1.connection_pb2 import PROVIDER_AGENT
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core import jsontext, outbound
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE, RECORD_BYTES_MAX
from evaltrail.core.quotes import ANSWERED
from evaltrail.experiment.models.dialects import dialect_of
from evaltrail.experiment.models.failures import TryAgain, raise_unless_the_questions, status_in
from evaltrail.experiment.models.prices import cost_of
from evaltrail.experiment.models.redaction import Redaction
from evaltrail.experiment.models.wire import Members, failed
from evaltrail.experiment.rows.domain import check_row

TIMEOUT_SECONDS_DEFAULT = 600
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError, Invalid)


class Endpoint:
    def __init__(
        self, session: aiohttp.ClientSession, opened: OpenConnection, model: str, parameters: str
    ) -> None:
        self.opened = opened
        self._session = session
        self._model = model
        self._parameters = jsontext.members(parameters)
        self._dialect = dialect_of(opened, model)
        self._redaction = Redaction(opened.secrets)
        self._seconds_max = opened.connection.timeout_seconds or TIMEOUT_SECONDS_DEFAULT
        self._timeout = outbound.timeout(self._seconds_max)
        self._headers = {
            "content-type": "application/json",
            **self._dialect.headers,
            **{name.lower(): value for name, value in opened.secrets.headers.items()},
        }

    async def call(self, question: Members, traceparent: str = "") -> Row:
        """The row has an output, or an error that is this question's own."""
        try:
            body = msgspec.json.encode(self._dialect.write(self._model, self._parameters, question))
        except _UNREADABLE as error:
            return failed(f"the chat cannot be put into this provider's form: {error}")
        url = self._dialect.url
        headers = {**self._headers, "traceparent": traceparent} if traceparent else self._headers
        start, began = time.time(), time.perf_counter()
        try:
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False, timeout=self._timeout
            ) as response:
                reply = await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = self._redaction.quote(str(error)) or f"it took over {self._seconds_max} s"
            is_slow = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError)
            status: int | None = HTTPStatus.REQUEST_TIMEOUT if is_slow else None
            raise TryAgain(f"no answer from {url}: {cause}", status) from None
        end = start + time.perf_counter() - began
        if reply is None:
            return failed(f"the reply is over the limit of {RECORD_BYTES_MAX // MEGABYTE} MB")
        if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
            return self._refusal(response, response.status, reply)
        # An agent's answer is its own, whatever members it has.
        is_model = self.opened.connection.provider != PROVIDER_AGENT
        if is_model and b'"error"' in reply and (status := status_in(reply)):
            return self._refusal(response, status, reply)
        row = self._answer(reply)
        if row.output:
            row.metrics["start"], row.metrics["end"] = start, end
        return row

    def _refusal(self, response: aiohttp.ClientResponse, status: int, reply: bytes) -> Row:
        problem = f"{ANSWERED} {response.status}: {self._redaction.quote(reply)}"
        raise_unless_the_questions(problem, status, response.headers, reply)
        return failed(problem)

    def _answer(self, reply: bytes) -> Row:
        try:
            row, tokens, model = self._dialect.read(reply)
            check_row(row, set())
        except _UNREADABLE as error:
            cause, said = self._redaction.quote(str(error)), self._redaction.quote(reply)
            return failed(f"the reply is not {self._dialect.expects}: {said} ({cause})")
        for field in ("output", "context", "tool_calls"):
            setattr(row, field, self._redaction.clean(getattr(row, field)))
        if self._redaction.is_in(row.trace_id):
            row.ClearField("trace_id")
        for name in list(filter(self._redaction.is_in, row.metrics)):
            del row.metrics[name]
        if tokens:
            metrics, connection = row.metrics, self.opened.connection
            metrics["prompt_tokens"], metrics["completion_tokens"] = tokens.input, tokens.output
            metrics["tokens"] = tokens.input + tokens.output
            for name in filter(None, (self._model, model)):
                if (cost := cost_of(connection, name, tokens)) is not None:
                    metrics["cost"] = cost
                    break
        return row


async def _read(response: aiohttp.ClientResponse) -> bytes | None:
    try:
        await response.content.readexactly(RECORD_BYTES_MAX + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    return None
