"""The pages' routes, and signing in and out."""

import re
from http import HTTPStatus
from urllib.parse import parse_qs, urlencode

import grpc
from google.rpc.status_pb2 import Status
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from evaltrail.core.errors import Forbidden, ServiceError
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import code_of
from evaltrail.gateway.rest.admission import Handler, admitted
from evaltrail.gateway.rest.bodies import read_body
from evaltrail.gateway.rest.responses import SAFE_HEADERS, json_response, response_for
from evaltrail.gateway.rest.routes import declared_methods
from evaltrail.gateway.web import comparing, datasets, experiments, others, traces
from evaltrail.gateway.web.page import Loader, Page
from evaltrail.gateway.web.rendering import STATIC_PATH, render
from evaltrail.gateway.web.sessions import Sessions

_FORM_BYTES_MAX = 16_384


def _go(path: str) -> Response:
    """Only ever to a page of ours."""
    is_ours = re.fullmatch(r"/(?![/\\])[!-~]*", path)
    return RedirectResponse(path if is_ours else "/", HTTPStatus.SEE_OTHER, SAFE_HEADERS)


def error_page(request: Request, status: Status) -> Response:
    if code_of(status) is grpc.StatusCode.UNAUTHENTICATED:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return _go(f"/sign-in?{urlencode({'next': wanted})}")
    return render("error", response_for(status).status_code, message=status.message)


class Web:
    def __init__(self, keyring: Keyring, peers: Peers, sessions: Sessions) -> None:
        self._keyring = keyring
        self._sessions = sessions
        self._rpcs = {
            method.name: (
                method,
                peers[method.host].unary_unary(
                    method.path,
                    method.request_type.SerializeToString,
                    method.response_type.FromString,
                ),
            )
            for method in declared_methods()
            if method.host and method.shape == "unary_unary"
        }

    def routes(self) -> list[BaseRoute]:
        pages = [
            page
            for part in (datasets, experiments, comparing, traces, others)
            for page in part.PAGES
        ]
        return [
            Route("/", lambda _request: _go("/datasets")),
            Route(
                "/genai/experiments/{id}",
                lambda request: _go(f"/experiments/{request.path_params['id']}"),
            ),
            Route("/sign-in", self._sign_in, methods=["GET", "POST"]),
            Route("/sign-in/links", admitted(self._keyring, self._new_link), methods=["POST"]),
            Route(
                "/sign-out",
                admitted(self._keyring, self._sign_out, self._sessions.key_in),
                methods=["POST"],
            ),
            *(Route(path, self._page(template, load)) for path, template, load in pages),
            Mount(STATIC_PATH, StaticFiles(packages=[(str(__package__), "static")])),
        ]

    def _page(self, template: str, load: Loader) -> Handler:
        async def serve(request: Request, call: Call) -> Response:
            remembered = self._sessions.project_in(request)
            is_usable = remembered in self._keyring.projects and call.caller.sees(remembered)
            wanted = request.query_params.get("project") or (remembered if is_usable else "")
            page = Page(request, call, self._rpcs, await call.project(wanted))
            response = render(template, page=page, **await load(page, **request.path_params))
            if page.project_id != remembered:
                self._sessions.remember_project(request, response, page.project_id)
            return response

        return admitted(self._keyring, serve, self._sessions.key_in, error_page)

    async def _sign_in(self, request: Request) -> Response:
        """A link too needs a press of the button, since previews and scanners open links."""
        query = request.query_params
        if request.method != "POST":
            return render("sign_in", token=query.get("token", ""), problem="")
        try:
            # Else another site could sign the user in to an account of its own.
            origin = request.headers.get("origin", "").partition("://")[2]
            site = request.headers.get("sec-fetch-site")
            if site != "same-origin" and (site or origin != request.headers.get("host")):
                raise Forbidden("this request did not come from Evaltrail's own page")
            form = parse_qs((await read_body(request, _FORM_BYTES_MAX)).decode(errors="replace"))
            api_key = form.get("key", [""])[0].strip()
            if "token" in form and not (api_key := await self._sessions.redeem(form["token"][0])):
                raise Forbidden("this link has been used, or has expired")
            await self._keyring.authenticate(api_key)
        except ServiceError as error:
            return render("sign_in", HTTPStatus.FORBIDDEN, token="", problem=str(error))
        response = _go(query.get("next", "/"))
        self._sessions.begin(request, response, api_key)
        return response

    async def _new_link(self, _request: Request, call: Call) -> Response:
        return json_response(
            {"path": f"/sign-in?token={await self._sessions.new_link_token(call.api_key)}"}
        )

    async def _sign_out(self, request: Request, _call: Call) -> Response:
        response = json_response({})
        self._sessions.end(request, response)
        return response
