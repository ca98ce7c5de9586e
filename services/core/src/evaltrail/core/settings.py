"""A process's settings, each read from the variable EVALTRAIL_<NAME>."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from evaltrail.core.errors import Fatal
from evaltrail.core.sealing import service_key_of

DEFAULT_HTTP_PORT = 8700

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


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

    @property
    def service_key(self) -> str:
        return service_key_of(self.secrets_key)

    def address_of(self, host: str) -> str:
        return str(getattr(self, f"{host}_address"))


def read_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    given = {name: value for name, value in environment.items() if value}
    try:
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise Fatal(f"the settings are wrong: {error}") from None
