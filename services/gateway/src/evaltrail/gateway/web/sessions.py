"""Who is signed in. A session is the user's API key, sealed in a cookie hidden from scripts."""

import contextlib
import secrets
import time
from hashlib import sha256

import msgspec
from cryptography.exceptions import InvalidTag
from nats.aio.client import Client
from nats.js import errors
from nats.js.kv import KeyValue
from starlette.requests import Request
from starlette.responses import Response

from evaltrail.core.errors import Forbidden
from evaltrail.core.rpc.calls import api_key_in
from evaltrail.core.sealing import derive, seal, unseal
from evaltrail.core.settings import Settings

SESSION_SECONDS = 14 * 24 * 3600
LINK_SECONDS = 3600
# Another site cannot make a browser send a header of its own, so this marks our pages' requests.
PAGE_HEADER = "x-evaltrail-page"


class Sessions:
    def __init__(self, settings: Settings, nats: Client) -> None:
        self._key = derive(settings.secrets_key, "sessions")
        # Browsers share cookies between ports, and one machine may run several stacks.
        self._name = f"evaltrail-{derive(self._key, 'name').hex()[:8]}"
        self._is_secure = settings.public_url.startswith("https:")
        self._jetstream = nats.jetstream()
        self._replicas = settings.nats_replicas

    def _seal(self, api_key: str, seconds: int) -> bytes:
        return seal(self._key, msgspec.json.encode([api_key, time.time() + seconds]))

    def _open(self, sealed: bytes) -> str:
        api_key, expires_at = msgspec.json.decode(unseal(self._key, sealed), type=tuple[str, float])
        return api_key if time.time() < expires_at else ""

    def key_in(self, request: Request) -> str:
        if api_key := api_key_in(request.headers):
            return api_key
        with contextlib.suppress(InvalidTag, ValueError):
            api_key = self._open(bytes.fromhex(request.cookies.get(self._name, "")))
        if api_key and request.method not in ("GET", "HEAD") and PAGE_HEADER not in request.headers:
            raise Forbidden("this request did not come from one of Evaltrail's pages")
        return api_key

    def _set(self, request: Request, response: Response, suffix: str, value: str) -> None:
        response.set_cookie(
            self._name + suffix,
            value,
            max_age=SESSION_SECONDS if value else 0,
            secure=self._is_secure or request.url.scheme == "https",
            httponly=True,
            samesite="lax",  # So that a link in a pull request opens.
        )

    def begin(self, request: Request, response: Response, api_key: str) -> None:
        self._set(request, response, "", self._seal(api_key, SESSION_SECONDS).hex())

    def end(self, request: Request, response: Response) -> None:
        self._set(request, response, "", "")

    def project_in(self, request: Request) -> str:
        return request.cookies.get(f"{self._name}-project", "")

    def remember_project(self, request: Request, response: Response, project_id: str) -> None:
        self._set(request, response, "-project", project_id)

    async def _links(self) -> KeyValue:
        return await self._jetstream.create_key_value(
            bucket="evaltrail-sign-in", ttl=LINK_SECONDS, replicas=self._replicas
        )

    async def new_link_token(self, api_key: str) -> str:
        token = secrets.token_urlsafe(24)
        await (await self._links()).put(_digest(token), self._seal(api_key, LINK_SECONDS))
        return token

    async def redeem(self, token: str) -> str:
        """The link's key, for only the first to ask."""
        links = await self._links()
        with contextlib.suppress(errors.KeyNotFoundError, errors.BadRequestError):
            found = await links.get(_digest(token))
            await links.delete(_digest(token), last=found.revision)
            return self._open(found.value or b"")
        return ""


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()
