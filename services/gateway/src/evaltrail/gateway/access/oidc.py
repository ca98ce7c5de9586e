"""Asking an OIDC provider who someone is: the authorization code flow, with PKCE and a nonce."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import timedelta
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App

from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Fatal, Forbidden, Unavailable
from evaltrail.core.outbound import is_web_address
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.sealing import derive
from evaltrail.core.settings import Settings
from evaltrail.core.telemetry import log
from evaltrail.events.v1.access_pb2 import SignedIn
from evaltrail.gateway.access import people

_CALL_SECONDS_MAX = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _nonce_of(attempt: str) -> str:
    return derive(attempt, "nonce").hex()


def _verifier_of(attempt: str) -> str:
    return derive(attempt, "code verifier").hex()


class Provider:
    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        issuer = settings.oidc_issuer
        if not is_web_address(issuer) or not (
            issuer.startswith("https:") or urlsplit(issuer).hostname in _LOOPBACK
        ):
            raise Fatal("EVALTRAIL_OIDC_ISSUER must be an https address, or one on loopback")
        if not settings.oidc_client_id:
            raise Fatal("EVALTRAIL_OIDC_ISSUER needs EVALTRAIL_OIDC_CLIENT_ID too")
        self.lifetime = timedelta(minutes=settings.oidc_session_minutes)
        self.start_url = f"{settings.public_url.rstrip('/')}/sign-in/oidc"
        self._callback_url = f"{self.start_url}/callback"
        self._roles = people.read_roles(settings.oidc_roles)
        self._groups_claim = settings.oidc_groups_claim
        self._keyring = keyring
        self._app: StarletteOAuth2App = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret or None,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": _CALL_SECONDS_MAX,
            },
        )

    @staticmethod
    def state_of(attempt: str) -> str:
        """An attempt is a random secret that the browser keeps. The flow's values come from it."""
        return derive(attempt, "state").hex()

    async def authorization_url(self, attempt: str) -> str:
        with _explained():
            made = await self._app.create_authorization_url(
                self._callback_url,
                state=self.state_of(attempt),
                nonce=_nonce_of(attempt),
                code_verifier=_verifier_of(attempt),
            )
        return str(made["url"])

    async def identify(self, attempt: str, answer: Mapping[str, str]) -> tuple[Actor, SignedIn]:
        """`answer` is the query with which the provider sent the browser back."""
        if "error" in answer:
            why = answer.get("error_description") or answer["error"]
            raise Forbidden(f"the identity provider did not sign you in: {why[:300]}")
        with _explained():
            claims = await self._claims(attempt, answer.get("code", ""))
        actor, groups = people.actor_of(claims), people.groups_in(claims, self._groups_claim)
        await self._keyring.following.refresh()
        grants = people.grants_for(groups or (), self._roles, self._keyring.projects.values())
        if not grants:
            log.warning("refused a person with no role", person=actor.name, groups=groups)
            why = (
                f"none of your groups ({', '.join(groups)[:300]}) has a role in a project"
                if groups
                else f'the identity provider names no groups in the claim "{self._groups_claim}"'
            )
            raise Forbidden(f"you are {actor.name}, but {why}. Ask whoever runs Evaltrail")
        return actor, SignedIn(grants=grants, issuer=claims["iss"], subject=str(claims["sub"]))

    async def _claims(self, attempt: str, code: str) -> people.Claims:
        token = await self._app.fetch_access_token(
            self._callback_url,
            grant_type="authorization_code",
            code=code,
            code_verifier=_verifier_of(attempt),
        )
        claims = token["userinfo"] = await self._app.parse_id_token(token, _nonce_of(attempt))
        if claims is None:
            raise Forbidden("the identity provider sent no ID token")
        is_whole = "email" in claims and people.groups_in(claims, self._groups_claim) is not None
        if is_whole or "userinfo_endpoint" not in self._app.server_metadata:
            return claims
        return {**await self._app.userinfo(token=token), **claims}


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        log.warning("a sign-in failed", error=str(error))
        raise Forbidden(f"signing in with the identity provider failed: {error}") from None
    except (httpx2.HTTPError, ValueError) as error:  # The second if its answer is not JSON.
        log.warning("no answer from the identity provider", error=repr(error))
        raise Unavailable("the identity provider is not answering; try again") from None
