"""What a browser keeps, in cookies hidden from scripts: its session's secret, and its project."""

from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response

from evaltrail.core.errors import Forbidden
from evaltrail.core.rpc.calls import api_key_in
from evaltrail.core.rpc.keyring import DEFAULT_PROJECT, Keyring
from evaltrail.core.rpc.sessions import SESSION_TOKEN
from evaltrail.core.sealing import derive
from evaltrail.core.settings import Settings

KEY_SESSION = timedelta(days=14)
# Another site cannot make a browser send a header of its own, so this marks our pages' requests.
# It holds the page's project, which need not be that of the browser's other tabs.
PAGE_HEADER = "x-evaltrail-page"


def token_for(secret: str, project_id: str) -> str:
    token = f"{secret}.{project_id}"
    return token if SESSION_TOKEN.fullmatch(token) else secret


class Cookies:
    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        # Browsers share cookies between ports, and one machine may run several stacks.
        founded = keyring.projects[DEFAULT_PROJECT].created_at.ToJsonString()
        self._name = f"evaltrail-{derive(founded, 'cookies').hex()[:8]}"
        self._is_secure = settings.public_url.startswith("https:")

    def read(self, request: Request, suffix: str) -> str:
        return request.cookies.get(self._name + suffix, "")

    def write(
        self,
        request: Request,
        response: Response,
        suffix: str,
        value: str,
        lifetime: timedelta = KEY_SESSION,
    ) -> None:
        response.set_cookie(
            self._name + suffix,
            value,
            max_age=int(lifetime.total_seconds()) if value else 0,
            secure=self._is_secure or request.url.scheme == "https",
            httponly=True,
            samesite="lax",  # So that a link in a pull request opens.
        )

    def secret_in(self, request: Request) -> str:
        token = SESSION_TOKEN.fullmatch(self.read(request, ""))
        return token["secret"] if token else ""

    def key_in(self, request: Request) -> str:
        if api_key := api_key_in(request.headers):
            return api_key
        secret = self.secret_in(request)
        if secret and request.method not in ("GET", "HEAD") and PAGE_HEADER not in request.headers:
            raise Forbidden("this request did not come from one of Evaltrail's pages")
        named = request.headers.get(PAGE_HEADER) or request.query_params.get("project")
        return token_for(secret, named or self.project_in(request))

    def begin(self, request: Request, response: Response, secret: str) -> None:
        self.write(request, response, "", secret)

    def end(self, request: Request, response: Response) -> None:
        self.write(request, response, "", "")

    def project_in(self, request: Request) -> str:
        return self.read(request, "-project")

    def remember_project(self, request: Request, response: Response, project_id: str) -> None:
        self.write(request, response, "-project", project_id)
