"""Wires the gateway together."""

import asyncio

from evaltrail.api.v1 import access_pb2, audit_pb2, erasure_pb2
from evaltrail.core.errors import Fatal
from evaltrail.core.exports.recording import EXPORTS
from evaltrail.core.outages import outlasting
from evaltrail.core.process import Process
from evaltrail.core.rpc.calls import HEADER_VALUE
from evaltrail.core.tls import http_certificates
from evaltrail.gateway.access.links import Links
from evaltrail.gateway.access.projection import ACCESS_PROJECTION, SESSION_PROJECTION
from evaltrail.gateway.access.service import AccessService
from evaltrail.gateway.access.session_log import SessionLog
from evaltrail.gateway.access.stories import STORIES
from evaltrail.gateway.audit.service import AuditService
from evaltrail.gateway.audit.watching import Watching
from evaltrail.gateway.erasures import ErasureService
from evaltrail.gateway.rest.app import create_app
from evaltrail.gateway.rest.server import HttpServer
from evaltrail.gateway.web.cookies import Cookies
from evaltrail.gateway.web.signing_in import SigningIn

PROJECTIONS = [ACCESS_PROJECTION, SESSION_PROJECTION, EXPORTS]


async def assemble(process: Process) -> None:
    settings = process.settings
    admin_key = settings.admin_key.strip()
    if admin_key and not HEADER_VALUE.fullmatch(admin_key):
        raise Fatal("EVALTRAIL_ADMIN_KEY must be at most 256 printable ASCII characters")
    provider = None
    if settings.oidc_issuer:
        from evaltrail.gateway.access.oidc import Provider  # Its libraries are slow to load.

        provider = Provider(settings, process.keyring)
    store = await process.open_store(PROJECTIONS, stories=STORIES)
    access = AccessService(store, process.keyring)
    await outlasting()(access.bootstrap)(process.own_call, admin_key)
    process.server.add(access_pb2, "AccessService", access)
    watching = Watching(process.peers, process.own_call)
    process.server.add(audit_pb2, "AuditService", AuditService(store, process.peers), watching)
    process.server.add(erasure_pb2, "ErasureService", ErasureService(process.peers))

    cookies = Cookies(settings, process.keyring)
    links = Links(process.nats, settings.nats_replicas)
    signing_in = SigningIn(process.keyring, cookies, SessionLog(store), links, provider)
    app = create_app(process.keyring, process.peers, cookies, signing_in, settings.public_url)
    http = HttpServer(app, settings.host, settings.http_port, http_certificates(settings))
    serving = process.in_background(http.serve([http.listener]))

    @process.draining.push_async_callback
    async def finish_requests() -> None:
        watching.stop()
        http.should_exit = True
        await asyncio.wait([serving])
