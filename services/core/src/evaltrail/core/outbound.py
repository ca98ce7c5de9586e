"""Calls to addresses that users chose."""

import contextlib
import ipaddress
import re
import socket
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import aiohttp

CONNECT_SECONDS_MAX = 10


def check_address(host: str) -> None:
    """Link-local addresses are where clouds serve a machine's credentials."""
    address = ipaddress.ip_address(host)
    if (getattr(address, "ipv4_mapped", None) or address).is_link_local:
        raise PermissionError(0, f"{host} is a link-local address, which Evaltrail never calls")


def _checked_socket(found: aiohttp.AddrInfoType) -> socket.socket:
    # Checked after the name is resolved, so that no name can lead there either.
    family, kind, protocol, _, address = found
    check_address(str(address[0]))
    return socket.socket(family, kind, protocol)


def timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS_MAX)


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(has_host) and not re.search(r"\s", url)


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_checked_socket),
        cookie_jar=aiohttp.DummyCookieJar(),  # Projects share the session.
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
