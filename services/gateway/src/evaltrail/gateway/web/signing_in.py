"""Signing in, with a key, a link or an OIDC provider, and signing out."""

import contextlib
import secrets
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, unquote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from evaltrail.core.errors import Forbidden, Refusal, Unauthenticated
from evaltrail.core.rpc.calls import Call, request_id_in
from evaltrail.core.rpc.keyring import Caller, Keyring, key_digest
from evaltrail.core.rpc.statuses import status_of
from evaltrail.core.times import moment
from evaltrail.events.v1.access_pb2 import SignedIn
from evaltrail.gateway.access.links import Links
from evaltrail.gateway.access.session_log import SessionLog
from evaltrail.gateway.rest.admission import Handler, admitted
from evaltrail.gateway.rest.bodies import read_body
from evaltrail.gateway.rest.responses import SAFE_HEADERS, json_response, response_for
from evaltrail.gateway.web.cookies import KEY_SESSION, Cookies
from evaltrail.gateway.web.rendering import go, render

if TYPE_CHECKING:
    from evaltrail.gateway.access.oidc import Provider

_FORM_BYTES_MAX = 16_384
_ATTEMPT_LIFETIME = timedelta(minutes=15)
# A browser drops a cookie of over 4 KB.
_DESTINATION_CHARACTERS_MAX = 3000


class SigningIn:
    def __init__(
        self,
        keyring: Keyring,
        cookies: Cookies,
        session_log: SessionLog,
        links: Links,
        provider: "Provider | None",
    ) -> None:
        self._keyring = keyring
        self._cookies = cookies
        self._session_log = session_log
        self._links = links
        self._provider = provider

    def routes(self) -> list[Route]:
        routes = [
            Route("/sign-in", self._shown(self._sign_in), methods=["GET", "POST"]),
            Route("/sign-in/links", admitted(self._keyring, self._new_link), methods=["POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
        ]
        if provider := self._provider:
            routes += [
                Route("/sign-in/oidc", self._shown(lambda r: self._leave(r, provider))),
                Route("/sign-in/oidc/callback", self._shown(lambda r: self._return(r, provider))),
            ]
        return routes

    def _form(self, request: Request, status: int = HTTPStatus.OK, problem: str = "") -> Response:
        return render(
            "sign_in",
            status,
            token="" if problem else request.query_params.get("token", ""),
            problem=problem,
            query=_next_query(request),
            provider_url=self._provider and self._provider.start_url,
        )

    def _shown(self, serve: Callable[[Request], Awaitable[Response]]) -> Handler:
        async def answer(request: Request) -> Response:
            try:
                return await serve(request)
            except Refusal as refusal:
                return self._form(request, HTTPStatus.FORBIDDEN, str(refusal))
            except Exception as error:
                status = status_of(error)
                return self._form(request, response_for(status).status_code, status.message)

        return answer

    async def _begin(
        self, request: Request, caller: Caller, event: SignedIn, lifetime: timedelta, path: str
    ) -> Response:
        secret = await self._session_log.sign_in(self._call(request, caller), event, lifetime)
        response = go(path)
        self._cookies.begin(request, response, secret)
        return response

    def _call(self, request: Request, caller: Caller) -> Call:
        return Call(caller, "", request_id_in(request.headers), self._keyring)

    async def _sign_in(self, request: Request) -> Response:
        """A link too needs a press of the button, since previews and scanners open links."""
        if request.method != "POST":
            response = self._form(request)
            if self._provider and await self._has_lapsed(request):
                # Not a redirect: the page's policy stops one that follows a form to another site.
                response.headers["refresh"] = f"0; {self._provider.start_url}{_next_query(request)}"
            return response
        # Else another site could sign the user in to an account of its own.
        origin = request.headers.get("origin", "").partition("://")[2]
        site = request.headers.get("sec-fetch-site")
        if site != "same-origin" and (site or origin != request.headers.get("host")):
            raise Forbidden("this request did not come from Evaltrail's own page")
        form = parse_qs((await read_body(request, _FORM_BYTES_MAX)).decode(errors="replace"))
        if "token" in form:
            caller = await self._keyring.key_holder(await self._links.redeem(form["token"][0]))
        else:
            api_key = form.get("key", [""])[0].strip()
            caller = await self._keyring.authenticate(api_key)
            self._require_key(api_key)
        path = request.query_params.get("next", "/")
        return await self._begin(request, caller, SignedIn(key_id=caller.id), KEY_SESSION, path)

    def _require_key(self, secret: str) -> None:
        """A session that could begin another would never have to end."""
        if key_digest(secret) not in self._keyring.key_ids:
            raise Forbidden("this needs an API key")

    async def _has_lapsed(self, request: Request) -> bool:
        """Whether a page sent the browser here because a person's session has run out."""
        if "next" not in request.query_params:
            return False
        secret = self._cookies.secret_in(request)
        session = await self._keyring.sessions.find(secret) if secret else None
        if session is None or session.signed_in.key_id:
            return False
        return moment(session.signed_in.expires_at) <= datetime.now(UTC)

    async def _leave(self, request: Request, provider: "Provider") -> Response:
        attempt = secrets.token_hex(32)
        url = await provider.authorization_url(attempt)
        response = RedirectResponse(url, HTTPStatus.SEE_OTHER, SAFE_HEADERS)
        path = quote(request.query_params.get("next", ""), safe="")
        kept = f"{attempt}:{path if len(path) <= _DESTINATION_CHARACTERS_MAX else ''}"
        self._cookies.write(
            request, response, _cookie(provider.state_of(attempt)), kept, _ATTEMPT_LIFETIME
        )
        return response

    async def _return(self, request: Request, provider: "Provider") -> Response:
        state = request.query_params.get("state", "")
        attempt, _, path = self._cookies.read(request, _cookie(state)).partition(":")
        if not attempt or provider.state_of(attempt) != state:
            raise Forbidden("this sign-in took too long, or began in another browser; try again")
        actor, event = await provider.identify(attempt, request.query_params)
        caller = Caller.person(actor, event.grants)
        response = await self._begin(request, caller, event, provider.lifetime, unquote(path))
        self._cookies.write(request, response, _cookie(state), "")
        return response

    async def _new_link(self, _request: Request, call: Call) -> Response:
        self._require_key(call.api_key)
        token = await self._links.new_token(call.caller.id)
        return json_response({"path": f"/sign-in?token={token}"})

    async def _sign_out(self, request: Request) -> Response:
        try:
            token, secret = self._cookies.key_in(request), self._cookies.secret_in(request)
            if not secret:
                await self._keyring.authenticate(token)
            with contextlib.suppress(Unauthenticated):  # One that has ended needs only forgetting.
                caller = await self._keyring.authenticate(secret)
                await self._session_log.sign_out(self._call(request, caller), secret)
        except Exception as error:
            return response_for(status_of(error))
        response = json_response({})
        self._cookies.end(request, response)
        return response


def _cookie(state: str) -> str:
    """One for each attempt, since several tabs may sign in at once."""
    return f"-attempt-{state[:16]}"


def _next_query(request: Request) -> str:
    path = request.query_params.get("next")
    return f"?{urlencode({'next': path})}" if path else ""
