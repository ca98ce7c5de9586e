"""A process's certificates, which follow their files as those are renewed."""

import math
import ssl
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import grpc
from cryptography import x509
from prometheus_client import Gauge

from evaltrail.core.errors import Fatal
from evaltrail.core.settings import Settings
from evaltrail.core.telemetry import log

REREAD_SECONDS = 1
EXPIRY = Gauge(
    "evaltrail_certificate_expiry_timestamp_seconds", "When a certificate in use expires", ["file"]
)


class Files(NamedTuple):
    """Paths of PEM files. Any may be empty."""

    cert: str = ""
    key: str = ""
    ca: str = ""
    client_ca: str = ""


class Loaded:
    """The files as they were at one moment, in the form that each library takes."""

    def __init__(self, files: Files, contents: list[bytes | None]) -> None:
        self.contents = contents
        cert, key, ca, client_ca = contents
        self.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if files.ca:
            self.client.load_verify_locations(files.ca)
        if files.client_ca:
            self.server.load_verify_locations(files.client_ca)
        self.grpc_client = grpc.ssl_channel_credentials(ca, key, cert)
        if cert and key:
            for context in (self.client, self.server):
                # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
                context.load_cert_chain(files.cert, files.key, password="")
            self.grpc_server = grpc.ssl_server_certificate_configuration([(key, cert)], client_ca)
            chain = x509.load_pem_x509_certificates(cert)
            start, end = chain[0].not_valid_before_utc, chain[0].not_valid_after_utc
            if not start <= datetime.now(UTC) <= end:
                raise ValueError(f"the certificate is valid only from {start} to {end}")
            EXPIRY.labels(files.cert).set(min(c.not_valid_after_utc for c in chain).timestamp())


class Certificates:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._read_at = -math.inf
        self._problem = ""
        try:
            self._loaded = Loaded(files, self._read())
        except (OSError, ValueError) as error:
            raise Fatal(
                f"cannot use {', '.join(filter(None, files))}: {error}. The EVALTRAIL_TLS_* files"
                " must be PEM, and a key must be its certificate's and have no password"
            ) from None

    def _read(self) -> list[bytes | None]:
        return [Path(path).read_bytes() if path else None for path in self._files]

    def current(self) -> Loaded:
        """The last files that made sense together: a renewal may be seen half done."""
        if time.monotonic() - self._read_at >= REREAD_SECONDS:
            self._read_at = time.monotonic()
            try:
                if (contents := self._read()) != self._loaded.contents:
                    self._loaded, self._problem = Loaded(self._files, contents), ""
                    log.info("loaded renewed certificates", file=self._files.cert)
            except (OSError, ValueError) as error:
                if repr(error) != self._problem:
                    log.warning("keeping the earlier certificates", error=repr(error))
                self._problem = repr(error)
        return self._loaded

    def for_grpc_server(self) -> grpc.ServerCredentials:
        given = self.current()

        def if_renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            earlier, given = given, self.current()
            return None if given is earlier else given.grpc_server

        return grpc.dynamic_ssl_server_credentials(
            given.grpc_server,
            if_renewed,  # type: ignore[arg-type]
            require_client_authentication=bool(self._files.client_ca),
        )

    def for_http_server(self) -> ssl.SSLContext:
        def choose(connection: ssl.SSLObject, _name: str | None, _context: object) -> None:
            connection.context = self.current().server

        # OpenSSL calls this in every handshake, whether or not the client names a server.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context


_certificates_in = cache(Certificates)


def internal_certificates(settings: Settings) -> Certificates | None:
    """For gRPC, NATS and PostgreSQL."""
    files = Files(settings.tls_cert, settings.tls_key, settings.tls_ca, settings.tls_client_ca)
    return _certificates_in(files) if files.ca else None


def http_certificates(settings: Settings) -> Certificates | None:
    if settings.tls_http_cert:
        return _certificates_in(Files(settings.tls_http_cert, settings.tls_http_key))
    return internal_certificates(settings)
