"""What makes a connection valid, and how its secrets are kept. No I/O."""

import re
from urllib.parse import urlsplit

from evaltrail.api.v1.connection_pb2 import ConnectionSecrets
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_size, check_text
from evaltrail.core.sealing import derive, seal, unseal

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")


def check_base_url(url: str) -> None:
    check_text("baseUrl", url)
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or re.search(r"\s", url):
        raise Invalid('"baseUrl" must be an address like https://api.openai.com/v1')
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid('viewers can read "baseUrl", so put credentials in "apiKey" or "headers"')


def check_secrets(secrets: ConnectionSecrets) -> None:
    check_size("the connection's secrets", secrets.ByteSize())
    if not _HEADER_VALUE.fullmatch(secrets.api_key):
        raise Invalid('"apiKey" must be printable ASCII, without a line break')
    for name, value in secrets.headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise Invalid(f'the header "{name[:100]}" has a character that HTTP does not allow')


def seal_secrets(secrets_key: str, connection_id: str, secrets: ConnectionSecrets) -> bytes:
    return seal(derive(secrets_key, connection_id), secrets.SerializeToString())


def open_secrets(secrets_key: str, connection_id: str, sealed: bytes) -> ConnectionSecrets:
    return ConnectionSecrets.FromString(unseal(derive(secrets_key, connection_id), sealed))
