"""The pages' routes."""

from dataclasses import replace
from urllib.parse import urlencode

import grpc
from google.rpc.status_pb2 import Status
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from evaltrail.core.errors import NotFound
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import Refused, code_of
from evaltrail.gateway.rest.admission import Handler, admitted
from evaltrail.gateway.rest.responses import response_for
from evaltrail.gateway.rest.routes import declared_methods
from evaltrail.gateway.web import audit, comparing, datasets, experiments, others, traces
from evaltrail.gateway.web.cookies import Cookies, token_for
from evaltrail.gateway.web.page import Context, Loader, Page
from evaltrail.gateway.web.rendering import STATIC_PATH, go, render


def error_page(request: Request, status: Status) -> Response:
    if code_of(status) is grpc.StatusCode.UNAUTHENTICATED:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return go(f"/sign-in?{urlencode({'next': wanted})}")
    return render("error", response_for(status).status_code, message=status.message)


class Web:
    def __init__(self, keyring: Keyring, peers: Peers, cookies: Cookies) -> None:
        self._keyring = keyring
        self._cookies = cookies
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
            for part in (datasets, experiments, comparing, traces, audit, others)
            for page in part.PAGES
        ]
        return [
            Route("/", lambda _request: go("/datasets")),
            Route("/settings", lambda _request: go("/settings/connections")),
            Route(
                "/genai/experiments/{id}",
                lambda request: go(f"/experiments/{request.path_params['id']}"),
            ),
            *(Route(path, self._page(template, load)) for path, template, load in pages),
            Mount(STATIC_PATH, StaticFiles(packages=[(str(__package__), "static")])),
        ]

    def _page(self, template: str, load: Loader) -> Handler:
        async def serve(request: Request, call: Call) -> Response:
            opening = self._open_as_person if call.caller.grants else self._open
            page, context = await opening(request, call, load)
            response = render(template, page=page, **context)
            if page.project_id != self._cookies.project_in(request):
                self._cookies.remember_project(request, response, page.project_id)
            return response

        return admitted(self._keyring, serve, self._cookies.key_in, error_page)

    async def _open(self, request: Request, call: Call, load: Loader) -> tuple[Page, Context]:
        remembered = self._cookies.project_in(request)
        is_usable = remembered in self._keyring.projects and call.caller.sees(remembered)
        wanted = request.query_params.get("project") or (remembered if is_usable else "")
        page = Page(request, call, self._rpcs, await call.project(wanted))
        return page, await load(page, **request.path_params)

    async def _open_as_person(
        self, request: Request, call: Call, load: Loader
    ) -> tuple[Page, Context]:
        """A link may lead into any of their projects, and is shown with their role there."""

        async def call_in(project_id: str) -> Call:
            token = token_for(call.api_key.partition(".")[0], project_id)
            return replace(call, caller=await self._keyring.authenticate(token), api_key=token)

        others = [each for each in call.caller.grants if each != call.caller.project_id]
        untried = [] if request.query_params.get("project") else others
        while True:
            try:
                page, context = await self._open(request, call, load)
                break
            except (NotFound, Refused) as refusal:
                if not untried or not refusal.reason.endswith("_NOT_FOUND"):
                    raise
                call = await call_in(untried.pop())
        there = await call_in(page.project_id)
        if there.caller == call.caller:
            return page, context
        return await self._open(request, there, load)
