"""A process's settings, each read from the variable EVALTRAIL_<NAME>."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import parse_qs, quote, urlencode

import msgspec

from evaltrail.core.errors import Fatal
from evaltrail.core.sealing import service_key_of

DEFAULT_HTTP_PORT = 8700

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]
# Half of a TLS setup would leave some connection unprotected without a word.
_NEEDS = (
    ("tls_cert", "tls_key"),
    ("tls_key", "tls_cert"),
    ("tls_cert", "tls_ca"),
    ("tls_client_ca", "tls_cert"),
    ("tls_http_cert", "tls_http_key"),
    ("tls_http_key", "tls_http_cert"),
)


class Settings(msgspec.Struct, frozen=True, rename=lambda name: f"EVALTRAIL_{name.upper()}"):
    secrets_key: str
    # During a rotation, the key that is being replaced.
    previous_secrets_key: str = ""
    # The fingerprint of a key to give up, with all that it sealed.
    lost_secrets_key: str = ""
    nats_url: str = "nats://127.0.0.1:4222"
    nats_replicas: Annotated[int, msgspec.Meta(ge=1, le=5)] = 1
    database_url: str = ""
    admin_key: str = ""
    host: str = "127.0.0.1"
    http_port: Port = DEFAULT_HTTP_PORT
    grpc_port: Port = 8710
    metrics_port: Port = 8720
    gateway_address: str = "gateway:8710"
    dataset_address: str = "dataset:8710"
    experiment_address: str = "experiment:8710"
    scheduler_address: str = "scheduler:8710"
    trace_address: str = "trace:8710"
    trace_retention_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 30
    # How long a deleted dataset or experiment can be brought back, before it is erased.
    undelete_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] = 30
    # The gateway's address as users reach it, for links in alerts.
    public_url: str = f"http://127.0.0.1:{DEFAULT_HTTP_PORT}"
    # How long PostgreSQL lets a replica that has stopped responding keep an entity's lock.
    stall_seconds: Annotated[int, msgspec.Meta(ge=1)] = 20
    # What the process may use before its system ends it.
    memory_mb: Annotated[int, msgspec.Meta(ge=512)] = 2048
    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = ""
    oidc_scopes: str = "openid email profile"
    oidc_groups_claim: str = "groups"
    # JSON: for each group, its role in each project.
    oidc_roles: str = ""
    # How long a person keeps what their groups gave, before the provider is asked again.
    oidc_session_minutes: Annotated[float, msgspec.Meta(gt=0, le=24 * 60)] = 60
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # Paths of PEM files.
    tls_cert: str = ""
    tls_key: str = ""
    tls_ca: str = ""
    tls_client_ca: str = ""
    tls_http_cert: str = ""
    tls_http_key: str = ""

    def __post_init__(self) -> None:
        for name, needed in _NEEDS:
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"EVALTRAIL_{name.upper()} needs EVALTRAIL_{needed.upper()}")

    @property
    def service_key(self) -> str:
        return service_key_of(self.secrets_key)

    def address_of(self, host: str) -> str:
        return str(getattr(self, f"{host}_address"))


def _secured_database_url(settings: Settings) -> str:
    """asyncpg reads the files that a URL names for each connection, so it sees renewals."""
    address, _, query = settings.database_url.partition("?")
    given = parse_qs(query)
    if not (address and settings.tls_ca) or "sslmode" in given:
        return settings.database_url
    ours = {
        "sslmode": "verify-full",
        "sslrootcert": settings.tls_ca,
        "sslcert": settings.tls_cert,
        "sslkey": settings.tls_key,
    }
    merged = {name: [value] for name, value in ours.items() if value} | given
    return f"{address}?{urlencode(merged, doseq=True, quote_via=quote)}"


def without_tls(environment: Mapping[str, str]) -> dict[str, str]:
    """A local stack stays on loopback, and the shell's TLS settings are for other servers."""
    return {k: v for k, v in environment.items() if not k.startswith("EVALTRAIL_TLS_")}


def read_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    given = {name: value for name, value in environment.items() if value}
    try:
        settings = msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise Fatal(f"the settings are wrong: {error}") from None
    return msgspec.structs.replace(settings, database_url=_secured_database_url(settings))
