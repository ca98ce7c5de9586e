"""The HTTP application."""

import asyncio
from functools import cache
from http import HTTPStatus

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router

from evaltrail.core.errors import Unavailable
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, Peers
from evaltrail.core.rpc.statuses import status_of
from evaltrail.gateway.adapters.backend import Services
from evaltrail.gateway.adapters.braintrust import routes as braintrust
from evaltrail.gateway.adapters.langfuse import routes as langfuse
from evaltrail.gateway.otlp import Otlp, error_reply
from evaltrail.gateway.rest.admission import admitted
from evaltrail.gateway.rest.endpoint import Endpoint
from evaltrail.gateway.rest.openapi import openapi_document
from evaltrail.gateway.rest.responses import error_response, json_response, response_for
from evaltrail.gateway.rest.routes import declared_routes
from evaltrail.gateway.web.app import Web, error_page
from evaltrail.gateway.web.cookies import Cookies
from evaltrail.gateway.web.rendering import render
from evaltrail.gateway.web.signing_in import SigningIn

BASE = "/api/v1"
# Scripts written for Oodle's experiments API change only their host.
OODLE_BASE = "/v1/api/instance/{instance}/langfuse/api/public"
_HEALTH_CHECK_SECONDS_MAX = 2


def create_app(
    keyring: Keyring, peers: Peers, cookies: Cookies, signing_in: SigningIn, public_url: str
) -> Starlette:
    declared = declared_routes()
    document = cache(lambda: openapi_document(declared, BASE))

    async def openapi(_request: Request) -> Response:
        return json_response(document())

    async def alive(_request: Request) -> Response:
        return json_response({"status": "ok"})

    async def is_serving(host: str) -> bool:
        check = HealthStub(peers[host]).Check  # type: ignore[attr-defined]
        try:
            health = await check(HealthCheckRequest(), timeout=_HEALTH_CHECK_SECONDS_MAX)
        except grpc.aio.AioRpcError:
            return False
        return bool(health.status == HealthCheckResponse.SERVING)

    async def ready(request: Request) -> Response:
        serving = await asyncio.gather(*map(is_serving, JOURNAL_HOSTS))
        if waiting := [host for host, ok in zip(JOURNAL_HOSTS, serving, strict=True) if not ok]:
            return response_for(status_of(Unavailable(f"not ready: {', '.join(waiting)}")))
        return await alive(request)

    api = Router(
        [
            Route(
                f"/{route.path}",
                admitted(keyring, Endpoint(route, peers).answer, cookies.key_in),
                methods=[route.verb],
            )
            for route in declared
        ]
        + [Route("/openapi.json", openapi)]
    )
    otlp = Otlp(peers)
    services = Services(peers, otlp, public_url)
    routes = [
        Route(
            "/v1/traces", admitted(keyring, otlp.receive, on_error=error_reply), methods=["POST"]
        ),
        Mount("/langfuse", langfuse.router(keyring, services)),
        Mount(
            "/braintrust",
            braintrust.router(keyring, services, key_in=cookies.key_in, on_error=error_page),
        ),
        Mount(BASE, api),
        Mount(OODLE_BASE, api),
        Route("/healthz", alive),
        Route("/readyz", ready),
        *signing_in.routes(),
        *Web(keyring, peers, cookies).routes(),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})


async def _no_such_route(request: Request, error: Exception) -> Response:
    status = HTTPStatus(getattr(error, "status_code", HTTPStatus.NOT_FOUND))
    if "text/html" in request.headers.get("accept", ""):
        return render("error", status, message="there is no such page")
    message = f"there is no route {request.method} {request.url.path}; see {BASE}/openapi.json"
    return error_response(status, status.name, message, {})
