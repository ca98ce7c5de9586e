"""What makes a connection valid, and what changing one does. No I/O."""

import re
from typing import Any, Final
from urllib.parse import urlsplit

from evaltrail.api.v1 import connection_pb2 as api
from evaltrail.api.v1.work_pb2 import OpenConnection
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name, check_range, check_size, check_text
from evaltrail.core.outbound import is_web_address

ANTHROPIC_URL = "https://api.anthropic.com"
LIMIT_MAX = 10_000_000
TIMEOUT_SECONDS_MAX = 3600
PRICE_MAX = 1e9
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_OPTIONAL: Final = ("max_concurrency", "requests_per_minute", "timeout_seconds", "api_version")


def created(request: api.CreateConnectionRequest) -> OpenConnection:
    if request.provider not in api.Provider.values():
        raise Invalid('"provider" must be openai, azure, anthropic or agent')
    is_anthropic = request.provider == api.PROVIDER_ANTHROPIC
    blank = api.Connection(
        name=request.name,
        provider=request.provider or api.PROVIDER_OPENAI,
        base_url=request.base_url or (ANTHROPIC_URL if is_anthropic else ""),
    )
    return _with(OpenConnection(connection=blank), request)


def updated(old: OpenConnection, request: api.UpdateConnectionRequest) -> OpenConnection:
    new = OpenConnection(connection=old.connection, secrets=old.secrets)
    if request.HasField("name"):
        new.connection.name = request.name
    if request.HasField("base_url") and request.base_url != old.connection.base_url:
        lacks_key = old.secrets.api_key and not request.HasField("api_key")
        if lacks_key or (old.secrets.headers and not request.headers):
            raise Invalid(
                f'a new "baseUrl" needs "{"apiKey" if lacks_key else "headers"}" again, so that'
                " stored secrets never go to another address; an empty value removes one"
            )
        new.connection.base_url = request.base_url
        new.secrets.Clear()
    return _with(new, request)


def changed_fields(old: OpenConnection, new: OpenConnection) -> list[str]:
    return [
        field.json_name
        for before, after in ((old.connection, new.connection), (old.secrets, new.secrets))
        for field in after.DESCRIPTOR.fields
        if getattr(before, field.name) != getattr(after, field.name)
    ]


def settings_of(connection: api.Connection) -> api.Connection:
    given: dict[str, Any] = {name: getattr(connection, name) or None for name in _OPTIONAL}
    return api.Connection(prices=connection.prices, **given)


def _with(
    opened: OpenConnection, request: api.CreateConnectionRequest | api.UpdateConnectionRequest
) -> OpenConnection:
    connection, secrets = opened.connection, opened.secrets
    for field in _OPTIONAL:
        if getattr(request, field):
            setattr(connection, field, getattr(request, field))
        elif request.HasField(field):
            connection.ClearField(field)
    connection.prices.MergeFrom(request.prices)
    if isinstance(request, api.CreateConnectionRequest) or request.HasField("api_key"):
        secrets.api_key = request.api_key
    for name, value in request.headers.items():
        for known in [each for each in secrets.headers if each.lower() == name.lower()]:
            del secrets.headers[known]
        if value:
            secrets.headers[name] = value
    check_size("the connection", opened.ByteSize())
    _check_settings(connection)
    _check_secrets(secrets)
    return opened


def _check_settings(connection: api.Connection) -> None:
    check_name("name", connection.name)
    check_text("baseUrl", connection.base_url)
    if not is_web_address(connection.base_url):
        raise Invalid('"baseUrl" must be an address like https://api.openai.com/v1')
    parts = urlsplit(connection.base_url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid('viewers can read "baseUrl", so put credentials in "apiKey" or "headers"')
    check_range("maxConcurrency", connection.max_concurrency, LIMIT_MAX)
    check_range("requestsPerMinute", connection.requests_per_minute, LIMIT_MAX)
    check_range("timeoutSeconds", connection.timeout_seconds, TIMEOUT_SECONDS_MAX)
    if not re.fullmatch(r"[\w.-]{0,64}", connection.api_version, re.ASCII):
        raise Invalid('"apiVersion" must be like 2024-10-21')
    for model, price in connection.prices.items():
        check_name("a model in prices", model)
        if not (0 <= price.input <= PRICE_MAX and 0 <= price.output <= PRICE_MAX):
            raise Invalid(f'the prices of "{model}" must be dollars for a million tokens')


def _check_secrets(secrets: api.ConnectionSecrets) -> None:
    if not _HEADER_VALUE.fullmatch(secrets.api_key):
        raise Invalid('"apiKey" must be printable ASCII, without a line break')
    for name, value in secrets.headers.items():
        if name.lower() in ("content-length", "transfer-encoding"):
            raise Invalid(f'the header "{name}" is set for each call, and cannot be given')
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise Invalid(f'the header "{name[:100]}" has a character that HTTP does not allow')
