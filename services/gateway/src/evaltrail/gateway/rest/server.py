"""Uvicorn inside a process that has its own signal handling."""

import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from starlette.applications import Starlette

from evaltrail.core.errors import Fatal
from evaltrail.core.rpc.server import GRACE_SECONDS
from evaltrail.core.tls import Certificates

# Longer than load balancers keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75


class HttpServer(uvicorn.Server):
    def __init__(
        self, app: Starlette, host: str, port: int, certificates: Certificates | None
    ) -> None:
        tls = certificates and certificates.for_http_server()
        super().__init__(
            uvicorn.Config(
                app,
                http="httptools",
                ws="none",
                lifespan="off",
                log_level="warning",
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=GRACE_SECONDS,
                ssl_context_factory=(lambda _config, _default: tls) if tls else None,
            )
        )
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self.listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise Fatal(f"{error}; set another EVALTRAIL_HTTP_PORT") from None

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
