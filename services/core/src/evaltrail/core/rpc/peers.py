"""Channels to the other services."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import grpc

from evaltrail.core.limits import MEGABYTE, REQUEST_BYTES_MAX
from evaltrail.core.settings import Settings
from evaltrail.core.tls import REREAD_SECONDS, Certificates, internal_certificates

# Protobuf can take a little more room than the JSON that it was made from.
MESSAGE_BYTES_MAX = REQUEST_BYTES_MAX + 16 * MEGABYTE
CALL_SECONDS_MAX = 120
# For a file on its way, or a call that reads a whole log.
LONG_CALL_SECONDS_MAX = 3600
JOURNAL_HOSTS = ("gateway", "dataset", "experiment", "scheduler", "trace")
CHANNEL_SECONDS = 60
PING_MILLISECONDS = 10_000
_CONNECT_SECONDS_MAX = 2
# A replaced channel stays open for its calls, of which a stream may last indefinitely.
_RETIRING_SECONDS_MAX = 365 * 86_400

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A name with several addresses, such as a headless Kubernetes service, spreads the calls.
    ("grpc.lb_policy_name", "round_robin"),
    # The default of 30 s is longer than a rollout may take to replace every replica.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A replica whose machine has vanished closes nothing, and would keep its share of the calls.
    ("grpc.keepalive_time_ms", PING_MILLISECONDS),
    ("grpc.keepalive_timeout_ms", 2 * PING_MILLISECONDS),
    ("grpc.http2.ping_timeout_ms", 2 * PING_MILLISECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
]


def open_channel(address: str, certificates: Certificates | None = None) -> grpc.aio.Channel:
    if certificates:
        return grpc.aio.secure_channel(address, certificates.current().grpc_client, _OPTIONS)
    return grpc.aio.insecure_channel(address, _OPTIONS)


class Peer:
    """Stands in for a channel, and replaces it from time to time.

    A channel keeps the certificates that it was opened with, and looks up its name again only when
    a connection breaks. So by itself it would miss both a renewal and an added replica.
    """

    def __init__(self, address: str, certificates: Certificates | None) -> None:
        self._address = address
        self._certificates = certificates
        self._channel = open_channel(address, certificates)
        self._replacing = asyncio.create_task(self._keep_replacing())
        self.unary_unary = partial(self._method, "unary_unary")
        self.unary_stream = partial(self._method, "unary_stream")
        self.stream_unary = partial(self._method, "stream_unary")
        self.stream_stream = partial(self._method, "stream_stream")

    def _method(self, shape: str, *declaration: Any, **options: Any) -> Callable[..., Any]:
        channel = method = None

        def call(*arguments: Any, **named: Any) -> Any:
            nonlocal channel, method
            if method is None or channel is not self._channel:
                channel = self._channel
                method = getattr(channel, shape)(*declaration, **options)
            return method(*arguments, **named)

        return call

    async def _keep_replacing(self) -> None:
        async with asyncio.TaskGroup() as retiring:
            while True:
                await self._until_outdated()
                old, self._channel = self._channel, await self._connected()
                retiring.create_task(old.close(grace=_RETIRING_SECONDS_MAX))

    async def _until_outdated(self) -> None:
        loaded = self._certificates and self._certificates.current()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHANNEL_SECONDS):
                while loaded is (self._certificates and self._certificates.current()):  # noqa: ASYNC110
                    await asyncio.sleep(REREAD_SECONDS)

    async def _connected(self) -> grpc.aio.Channel:
        """Until a new channel works, the old one is the better bet."""
        while True:
            async with contextlib.AsyncExitStack() as unless_ready:
                channel = open_channel(self._address, self._certificates)
                unless_ready.push_async_callback(channel.close)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_CONNECT_SECONDS_MAX):
                        await channel.channel_ready()
                    unless_ready.pop_all()
                    return channel

    async def close(self) -> None:
        self._replacing.cancel()
        await asyncio.wait([self._replacing])
        await self._channel.close()


class Peers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._peers: dict[str, Peer] = {}

    def __getitem__(self, host: str) -> grpc.aio.Channel:
        if host not in self._peers:
            certificates = internal_certificates(self._settings)
            self._peers[host] = Peer(self._settings.address_of(host), certificates)
        return cast(grpc.aio.Channel, self._peers[host])

    async def close(self) -> None:
        for peer in self._peers.values():
            await peer.close()
