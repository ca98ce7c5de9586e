"""Channels to the other services."""

import grpc

from evaltrail.core.limits import MEGABYTE, REQUEST_BYTES_MAX
from evaltrail.core.settings import Settings

# Protobuf can take a little more room than the JSON that it was made from.
MESSAGE_BYTES_MAX = REQUEST_BYTES_MAX + 16 * MEGABYTE
CALL_SECONDS_MAX = 120
JOURNAL_HOSTS = ("gateway", "dataset", "experiment", "scheduler", "trace")

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # A name with several addresses, such as a headless Kubernetes service, spreads the calls.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
]


def open_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, _OPTIONS)


class Peers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._channels: dict[str, grpc.aio.Channel] = {}

    def __getitem__(self, host: str) -> grpc.aio.Channel:
        if host not in self._channels:
            self._channels[host] = open_channel(self._settings.address_of(host))
        return self._channels[host]

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()
