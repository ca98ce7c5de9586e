"""Reaching an installation's services. A stopped local stack is started for the purpose."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

import grpc

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.stack import run_stack
from evaltrail.cli.operator.site import Site
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, open_channel
from evaltrail.core.tls import Certificates, internal_certificates
from evaltrail.sdk.local import RunningStack


class Services(NamedTuple):
    addresses: Mapping[str, str]
    key: str
    certificates: Certificates | None = None

    def channel(self, host: str) -> grpc.aio.Channel:
        return open_channel(self.addresses[host], self.certificates)


def with_services(site: Site, work: Callable[[Services], Awaitable[None]]) -> None:
    is_done = False

    async def work_locally(stack: RunningStack) -> None:
        nonlocal is_done
        await work(Services(stack.grpc, stack.service_key))
        is_done = True

    async def work_on_cluster() -> None:
        settings = site.settings
        addresses = {host: settings.address_of(host) for host in JOURNAL_HOSTS}
        await work(Services(addresses, settings.service_key, internal_certificates(settings)))

    if site.is_cluster:
        asyncio.run(work_on_cluster())
    elif site.running:
        asyncio.run(work_locally(site.running))
    else:
        run_stack(site.directory, 0, work_locally)
        if not is_done:
            raise Failure("stopped by a signal")
