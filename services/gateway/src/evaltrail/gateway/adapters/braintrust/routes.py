"""The routes that are offered."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.gateway.adapters.backend import Backend, Handler, Services, adapter
from evaltrail.gateway.adapters.braintrust import links, logging, objects
from evaltrail.gateway.rest.admission import admitted


async def get_version(_backend: Backend) -> Any:
    """It announces nothing, so the SDK takes no other way to upload."""
    return {}


_ROUTES: dict[str, Handler] = {
    "POST /api/apikey/login": objects.log_in,
    "GET /version": get_version,
    "POST /logs3": logging.log_rows,
    "POST /otel/v1/traces": logging.receive_spans,
    "POST /v1/project": objects.open_project,
    "GET /v1/project/{id_}": objects.get_project,
    "POST /v1/dataset": objects.open_dataset,
    "GET /v1/dataset/{id_}": objects.get_dataset,
    "POST /v1/dataset/{id_}/fetch": objects.fetch_items,
    "GET /v1/dataset/{id_}/summarize": objects.summarise_dataset,
    "POST /v1/experiment": objects.open_experiment,
    "GET /v1/experiment": objects.find_experiments,
    "POST /v1/experiment/{id_}/fetch": objects.fetch_rows,
    "GET /v1/experiment/{id_}/summarize": objects.summarise_experiment,
    "POST /api/base_experiment/get_id": objects.find_base,
}


def router(keyring: Keyring, services: Services, **for_browsers: Any) -> Router:
    """Links are opened in a browser, so they are `admitted` with the pages' arguments."""

    async def follow(request: Request, call: Call) -> Response:
        return await links.follow(Backend(services, request, call))

    routes = adapter("Braintrust", keyring, services, _ROUTES.items()).routes
    return Router(
        [Route("/app/{org}/{path:path}", admitted(keyring, follow, **for_browsers)), *routes]
    )
