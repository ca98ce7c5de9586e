"""A REST client that waits out outages, and notes how long they last."""

import asyncio
import contextlib
import json
import time
from http import HTTPStatus
from typing import Any

import aiohttp

from drill.cluster import PATIENCE_SECONDS
from drill.history import History, Json, Write

# It doubles each time, so a repeat can meet its own original and a slow answer still comes.
_FIRST_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 0.1


class Refused(Exception):
    """An answer that is neither a success nor an outage."""

    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request} answered {status}: {body}")
        self.status = status


class Client:
    """Makes one request at a time."""

    def __init__(self, http: aiohttp.ClientSession, history: History | None = None) -> None:
        """Without a history, its waits do not count as outages."""
        self._http = http
        self._history = history or History()
        self._waiting_since: float | None = None
        # When the last request that got an answer was sent.
        self.served_at = 0.0

    async def get(self, path: str, *, key: str = "", **query: str | int) -> Json:
        return await self.call("GET", path, params=query, headers={"x-api-key": key} if key else {})

    async def all(self, path: str, plural: str = "", **query: str | int) -> list[Json]:
        found, query = list[Json](), {"limit": 1000, **query}
        while True:
            page = await self.get(path, key="", **query)
            found += page[plural or path.rpartition("/")[2]]
            if page["nextCursor"] is None:
                return found
            query["cursor"] = page["nextCursor"]

    async def create(self, path: str, name: str, **fields: Any) -> str:
        body, headers = {"name": name, **fields}, {"idempotency-key": name}
        return str((await self.call("POST", path, json=body, headers=headers))["id"])

    async def write(
        self, write: Write, verb: str, path: str, *, has_key: bool = True, **request: Any
    ) -> Json | None:
        """With a key it is sent until it is answered, and without one only once."""
        request["headers"] = {"x-request-id": write.name, **request.get("headers", {})}
        if has_key:
            request["headers"]["idempotency-key"] = write.name
            write.answer = await self.call(verb, path, **request)
        else:
            with contextlib.suppress(TimeoutError):
                write.answer = await self._attempt(verb, path, PATIENCE_SECONDS, request)
        return write.answer

    async def call(self, verb: str, path: str, **request: Any) -> Json:
        seconds = _FIRST_TIMEOUT_SECONDS
        while True:
            try:
                if (answer := await self._attempt(verb, path, seconds, request)) is not None:
                    return answer
            except TimeoutError:
                seconds *= 2
            await asyncio.sleep(_RETRY_SECONDS)

    async def _attempt(self, verb: str, path: str, seconds: float, request: Json) -> Json | None:
        sent_at = time.monotonic()
        self._waiting_since = self._waiting_since or sent_at
        try:
            async with asyncio.timeout(seconds), self._http.request(verb, path, **request) as reply:
                body = await reply.read()
        except aiohttp.ClientError:
            return None
        if reply.status == HTTPStatus.SERVICE_UNAVAILABLE:
            return None
        waited, self._waiting_since = time.monotonic() - self._waiting_since, None
        self._history.longest_outage_seconds = max(self._history.longest_outage_seconds, waited)
        self.served_at = sent_at
        if not reply.ok:
            name = request.get("headers", {}).get("x-request-id", "")
            raise Refused(f"{name} {verb} {path}".strip(), reply.status, repr(body.decode()))
        return dict(json.loads(body)) if reply.content_type == "application/json" else {}
