"""What both adapters stand on: the services on a caller's behalf, and routing."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import grpc
import msgspec
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from evaltrail.api.v1.dataset_pb2 import Dataset, ListDatasetsRequest
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.api.v1.prompt_pb2_grpc import PromptServiceStub
from evaltrail.api.v1.trace_pb2_grpc import TraceServiceStub
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.paging import PAGE_SIZE_MAX
from evaltrail.core.rpc import asking
from evaltrail.core.rpc.calls import Call, api_key_in
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import Refused, code_of
from evaltrail.gateway.otlp import Also, Otlp, error_reply
from evaltrail.gateway.rest.admission import admitted
from evaltrail.gateway.rest.bodies import read_as
from evaltrail.gateway.rest.responses import json_response

T = TypeVar("T")

NULL = msgspec.Raw(b"null")
PROJECT_HEADER = "x-evaltrail-project"
_ABOUT_ONE_RECORD = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED)


class Services:
    def __init__(self, peers: Peers, otlp: Otlp, public_url: str) -> None:
        self.public_url = public_url.rstrip("/")
        self.datasets = DatasetServiceStub(peers["dataset"])
        self.experiments = ExperimentServiceStub(peers["experiment"])
        self.prompts = PromptServiceStub(peers["experiment"])
        self.traces = TraceServiceStub(peers["trace"])
        self.otlp = otlp
        self._locks = WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    @contextlib.asynccontextmanager
    async def turn_on(self, owner_id: str, ids: Iterable[str]) -> AsyncIterator[None]:
        """For reading and then writing these, since one flush comes as parallel requests."""
        async with contextlib.AsyncExitStack() as held:
            for id_ in sorted(set(ids)):  # In one order, so that no two wait for each other.
                await held.enter_async_context(
                    self._locks.setdefault((owner_id, id_), asyncio.Lock())
                )
            yield


class Backend:
    """One request, and the way to the services in its caller's name."""

    def __init__(self, services: Services, request: Request, call: Call) -> None:
        self.to = services
        self.request = request
        self.call = call

    async def __call__(
        self,
        method: "grpc.aio.UnaryUnaryMultiCallable[asking.Request, asking.Response]",
        request: asking.Request,
        idempotency_key: str = "",
    ) -> asking.Response:
        return await asking.ask(self.call, method, request, idempotency_key)

    async def every(self, method: Any, query: Any, plural: str) -> AsyncIterator[Any]:
        """What all the pages of a list hold."""
        query.limit = PAGE_SIZE_MAX
        while True:
            page = await self(method, query)
            for each in getattr(page, plural):
                yield each
            if not page.next_cursor:
                return
            query.cursor = page.next_cursor

    async def body(self, shape: type[T]) -> T:
        return await read_as(self.request, shape)

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def refuse_filters_but(self, *offered: str) -> None:
        """One that was passed over would widen the list without a word."""
        for name, value in self.request.query_params.items():
            if value and name not in (*offered, "page", "limit", "cursor", "fields"):
                raise Invalid(f'Evaltrail does not offer the filter "{name[:100]}" here')

    def number(self, name: str, default: int, highest: int = 1 << 30) -> int:
        text = self.query(name)
        if text and not (text.isdecimal() and len(text) < 20 and int(text)):
            raise Invalid(f'"{name}" must be a whole number from 1')
        return min(int(text or default), highest)

    async def dataset_named(self, name: str, project_id: str = "") -> Dataset:
        query = ListDatasetsRequest(name=name, project_id=project_id, limit=1)
        found = (await self(self.to.datasets.ListDatasets, query)).datasets
        if not (name and found):
            raise NotFound.of("dataset", name)
        return found[0]

    async def receive_spans(self, headers: Mapping[str, str], also: Also | None = None) -> Response:
        """As if the request had come with these headers."""
        scope = dict(self.request.scope)
        MutableHeaders(scope=scope).update(headers)
        return await self.to.otlp.receive(Request(scope, self.request.receive), self.call, also)


async def write_all(
    write: Callable[[Sequence[T]], Awaitable[object]], records: Sequence[T]
) -> list[str]:
    """Returns why some were refused. These SDKs drop a refused batch, so the rest must go in."""
    try:
        if records:
            await write(records)
    except Refused as refusal:
        if code_of(refusal.status) not in _ABOUT_ONE_RECORD:
            raise
        if len(records) == 1:
            return [str(refusal)]
        middle = len(records) // 2
        return await write_all(write, records[:middle]) + await write_all(write, records[middle:])
    return []


def text_of(value: msgspec.Raw) -> str:
    """These SDKs send null for a field that they leave out."""
    return "" if value == NULL else jsontext.written(value)


def raw(json: str) -> msgspec.Raw:
    return msgspec.Raw(json) if json else NULL


def _key_in(request: Request) -> str:
    """Ours is the password of Basic authentication, or a bearer token."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(token).decode().partition(":")[2]
    return api_key_in(request.headers)


# Gets the path's parameters by name. Returns a response, or what to send as JSON.
Handler = Callable[..., Awaitable[Any]]


def adapter(
    product: str, keyring: Keyring, services: Services, routes: Iterable[tuple[str, Handler]]
) -> Router:
    async def not_offered(backend: Backend, path: str) -> None:
        raise NotFound(
            f"Evaltrail does not offer {product}'s {backend.request.method} /{path[:300]}",
            reason="NOT_OFFERED",
        )

    def route(line: str, handle: Handler) -> Route:
        verbs, path = line.split()

        async def serve(request: Request, call: Call) -> Response:
            try:
                answer = await handle(Backend(services, request, call), **request.path_params)
            except UnicodeError:
                raise Invalid("the request is not valid UTF-8") from None
            return answer if isinstance(answer, Response) else json_response(answer)

        errors = {"on_error": error_reply} if path.endswith("/v1/traces") else {}
        return Route(path, admitted(keyring, serve, _key_in, **errors), methods=verbs.split(","))

    rest = ("GET,POST,PUT,PATCH,DELETE /{path:path}", not_offered)
    return Router([route(line, handle) for line, handle in (*routes, rest)])
