"""Calling an OpenAI-compatible model."""

import asyncio
import contextlib
import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple

import aiohttp
import msgspec

from evaltrail.api.v1.connection_pb2 import ConnectionSecrets
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import MEGABYTE, RECORD_BYTES_MAX

ATTEMPTS_MAX = 5
OUTAGES_IN_A_ROW_MAX = 20
FIRST_WAIT_SECONDS = 0.5
WAIT_SECONDS_MAX = 120
_QUOTED_CHARACTERS_MAX = 500
_SECRET_CHARACTERS_MIN = 6
_PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)


class CallFailed(Exception):
    """This item gets an error in place of an output."""


class CannotGoOn(Exception):
    """Every other item would fail in the same way."""


class _TryAgain(Exception):
    def __init__(self, problem: str, wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.wait_seconds = wait_seconds


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[msgspec.Raw] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    total_tokens: float | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class Answer(NamedTuple):
    output: str  # JSON text.
    metrics: dict[str, float]


def asked_wait_seconds(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


class Model:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        base_url: str,
        secrets: ConnectionSecrets,
        fields: Mapping[str, Any],
    ) -> None:
        """`fields` go into every request: the model's name and the run's parameters."""
        self._session = session
        self._url = f"{base_url.rstrip('/')}/chat/completions"
        self._fields = fields
        self._headers = {"content-type": "application/json"}
        if secrets.api_key:
            self._headers["authorization"] = f"Bearer {secrets.api_key}"
        self._headers |= {name.lower(): value for name, value in secrets.headers.items()}
        words = {
            word for value in (secrets.api_key, *secrets.headers.values()) for word in value.split()
        }
        self._secrets = [word for word in words if len(word) >= _SECRET_CHARACTERS_MIN]
        self._has_answered = False
        self._outages_in_a_row = 0

    async def ask(self, chat: Mapping[str, Any]) -> Answer:
        body = msgspec.json.encode({**self._fields, **chat})
        for attempt in range(1, ATTEMPTS_MAX + 1):
            try:
                return await self._call(body)
            except _TryAgain as failure:
                problem, wait = str(failure), failure.wait_seconds
            if wait is None:
                wait = FIRST_WAIT_SECONDS * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            if wait > WAIT_SECONDS_MAX:
                raise CannotGoOn(f"{problem} (it asks for a wait of {wait:,.0f} s)")
            if attempt < ATTEMPTS_MAX:
                await asyncio.sleep(wait if wait > 0 else 0)
        raise self._outage(problem)

    def _outage(self, problem: str) -> Exception:
        """For a failure that is the provider's, not the item's."""
        self._outages_in_a_row += 1
        if self._has_answered and self._outages_in_a_row < OUTAGES_IN_A_ROW_MAX:
            return CallFailed(problem)
        return CannotGoOn(problem)

    async def _call(self, body: bytes) -> Answer:
        start, began = time.time(), time.perf_counter()
        try:
            async with self._session.post(
                self._url, data=body, headers=self._headers, allow_redirects=False
            ) as response:
                self._has_answered = True
                reply = await _read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = self._quote(str(error)) or "it timed out"
            raise _TryAgain(f"no answer from {self._url}: {cause}") from None
        timing = {"start": start, "end": start + time.perf_counter() - began}
        if response.status == HTTPStatus.OK:
            self._outages_in_a_row = 0
            return self._answer(reply, timing)
        problem = f"the provider answered {response.status}: {self._quote(reply)}"
        if response.status == HTTPStatus.UNAUTHORIZED or b'"insufficient_quota"' in reply:
            raise CannotGoOn(problem)
        if response.status in _PASSING_STATUSES or response.status >= 500:
            raise _TryAgain(problem, asked_wait_seconds(response.headers))
        # A 403 is a refused key from some providers, and one refused prompt from others.
        raise (
            self._outage(problem)
            if response.status == HTTPStatus.FORBIDDEN
            else CallFailed(problem)
        )

    def _answer(self, reply: bytes, metrics: dict[str, float]) -> Answer:
        try:
            completion = msgspec.json.decode(reply, type=_Completion)
            choice = completion.choices[0]
            message = choice.message
            text = message.content or message.refusal
            output = jsontext.encode(
                {"content": text, "tool_calls": message.tool_calls}
                if message.tool_calls
                else text or ""
            )
            jsontext.check("the reply", output)
        except (msgspec.DecodeError, UnicodeError, RecursionError, IndexError, Invalid):
            raise CallFailed(f"the reply is not a chat completion: {self._quote(reply)}") from None
        if output == '""' and choice.finish_reason in ("length", "content_filter"):
            raise CallFailed(f'the model gave no text, and stopped for "{choice.finish_reason}"')
        usage = completion.usage or _Usage()
        counts = {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "tokens": usage.total_tokens,
        }
        return Answer(output, metrics | {name: n for name, n in counts.items() if n is not None})

    def _quote(self, said: bytes | str) -> str:
        """Providers repeat a refused key in their errors."""
        text = said if isinstance(said, str) else said.decode(errors="replace")
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            text = jsontext.encode(msgspec.json.decode(text))  # Escapes could hide a secret.
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text.strip()[:_QUOTED_CHARACTERS_MAX]


async def _read(response: aiohttp.ClientResponse) -> bytes:
    try:
        await response.content.readexactly(RECORD_BYTES_MAX + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise CallFailed(f"the reply is over the limit of {RECORD_BYTES_MAX // MEGABYTE} MB")
