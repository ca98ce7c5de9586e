"""The metrics port: /metrics, /livez and /readyz.

It has a thread of its own, so a busy process still answers, and no TLS, so any prober can ask.
"""

import asyncio
import socket
import threading
import time
from collections.abc import Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import Gauge, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from evaltrail.core.errors import Fatal

STUCK_SECONDS = 60
READY = Gauge("evaltrail_ready", "1 while the process is ready for requests")


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_arguments: object) -> None:
        """Standard error is no place for a line about each probe."""


class Probes:
    def __init__(self) -> None:
        self.is_ready = False
        self._beat_at = time.monotonic()
        self._metrics = make_wsgi_app()

    async def beat(self) -> None:
        """Shows that the event loop turns. An outage elsewhere is no reason for a restart."""
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(1)

    def listen(self, host: str, port: int) -> None:
        class Listener(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            server = make_server(host, port, self.answer, Listener, _QuietHandler)
        except OSError as error:
            raise Fatal(f"{error}; set another EVALTRAIL_METRICS_PORT") from None
        READY.set_function(lambda: self.is_ready)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def answer(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        is_alive = time.monotonic() - self._beat_at < STUCK_SECONDS
        passes = {"/livez": is_alive, "/readyz": is_alive and self.is_ready}
        if request["PATH_INFO"] not in passes:
            return self._metrics(request, respond)  # type: ignore[no-any-return]
        status = "200 OK" if passes[request["PATH_INFO"]] else "503 Service Unavailable"
        respond(status, [("content-type", "text/plain")])
        return [status.encode()]
