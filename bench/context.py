"""What a section works with: a stack of its own, and every interface to it."""

import asyncio
import inspect
import secrets
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import msgspec

from bench.calls import Calls, Send, fetch, json_of
from bench.data import Json
from bench.timing import COMMAND, GRPC, PAGE, REST, SDK, Ways, expect, timed
from bench.visits import Visitor
from evaltrail.sdk import AsyncClient
from harness.stack import Stack

# With --quick, sizes are this many times smaller.
QUICK_DIVISOR = 20


def unique_name() -> str:
    return uuid.uuid4().hex


def http_client(**headers: str) -> aiohttp.ClientSession:
    # A server closes an idle connection after 5 s, perhaps just as it is used again.
    connector = aiohttp.TCPConnector(keepalive_timeout=3)
    return aiohttp.ClientSession(connector=connector, headers=headers, read_bufsize=1 << 20)


class Bench:
    def __init__(
        self, stack: Stack, http: aiohttp.ClientSession, start_seconds: float, is_quick: bool
    ) -> None:
        self.stack = stack
        self.http = http
        self.start_seconds = start_seconds
        self.is_quick = is_quick
        self.scratch = stack.directory.path.parent
        self.sdk = AsyncClient(stack.url, stack.admin_key)
        self.calls = Calls(stack, http)
        self.visitor = Visitor(stack)

    def size(self, count: int) -> int:
        return max(1, count // QUICK_DIVISOR) if self.is_quick else count

    async def rest(self, verb: str, path: str, **options: Any) -> Any:
        return await fetch(self.http, verb, f"{self.stack.url}/api/v1/{path}", **options)

    async def call(self, rpc: str, **fields: object) -> Any:
        return await self.calls.over_rest(rpc, fields)()

    async def create(self, plural: str, **fields: object) -> str:
        created = await self.rest("POST", plural, json={"name": unique_name(), **fields})
        return str(created["id"])

    async def command(self, *arguments: object, on: Stack | None = None) -> tuple[float, Any]:
        seconds, done = await timed(
            asyncio.to_thread((on or self.stack).command, *arguments, "--json")
        )
        if done.returncode:
            raise RuntimeError(f"evaltrail {arguments[0]}: {done.stderr or done.stdout}")
        return seconds, msgspec.json.decode(done.stdout)

    def ways(
        self,
        rpc: str,
        fields: Json,
        read: Callable[[Any], object],
        wanted: object,
        *,
        sdk: Send | None = None,
        command: Sequence[object] = (),
        page: tuple[str, str] | None = None,
    ) -> Ways:
        """One piece of work by each interface. `read` of any one's reply must give `wanted`.

        `page` is a path, and a text that it must show.
        """

        async def checked(seconds: float, reply: Any) -> float:
            found = read(reply)
            expect(await found if inspect.isawaitable(found) else found, wanted)
            return seconds

        async def over_rest() -> float:
            return await checked(*await timed(self.calls.over_rest(rpc, fields)()))

        async def over_grpc() -> float:
            seconds, reply = await timed(self.calls.over_grpc(rpc, fields)())
            return await checked(seconds, json_of(rpc, reply))

        async def by_sdk(send: Send) -> float:
            return await checked(*await timed(send()))

        async def by_command() -> float:
            return await checked(*await self.command(*command))

        ways: Ways = {REST: over_rest, GRPC: over_grpc}
        if sdk:
            ways[SDK] = partial(by_sdk, sdk)
        if command:
            ways[COMMAND] = by_command
        if page:
            ways[PAGE] = partial(self.visitor.visit, *page)
        return ways


def listed(reply: Any, plural: str) -> list[Any]:
    """A page's records. The SDK gives them without the page."""
    return reply if isinstance(reply, list) else list(reply[plural])


@asynccontextmanager
async def new_bench(is_quick: bool) -> AsyncIterator[Bench]:
    async with AsyncExitStack() as resources:
        scratch = resources.enter_context(TemporaryDirectory())
        started, key = time.perf_counter(), secrets.token_hex()
        stack = resources.enter_context(Stack(Path(scratch, "data"), {"EVALTRAIL_ADMIN_KEY": key}))
        seconds = time.perf_counter() - started
        http = await resources.enter_async_context(http_client(**{"x-api-key": key}))
        bench = Bench(stack, http, seconds, is_quick)
        resources.push_async_callback(bench.sdk.close)
        resources.push_async_callback(bench.calls.close)
        resources.callback(bench.visitor.close)
        yield bench
