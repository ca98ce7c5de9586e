"""The HTTP session for calls to addresses that users chose."""

import ipaddress
import socket

import aiohttp

CALL_SECONDS_MAX = 600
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


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_checked_socket),
        timeout=aiohttp.ClientTimeout(total=CALL_SECONDS_MAX, sock_connect=CONNECT_SECONDS_MAX),
        cookie_jar=aiohttp.DummyCookieJar(),  # Projects share the session.
    )
