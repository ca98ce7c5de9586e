"""Asking each service to rebuild its tables."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

import grpc

from evaltrail.api.v1.audit_pb2 import RebuildRequest
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.stack import run_stack
from evaltrail.cli.operator.site import Site
from evaltrail.cli.output import print_json, say
from evaltrail.core.rpc.calls import API_KEY
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, open_channel
from evaltrail.core.tls import Certificates, internal_certificates
from evaltrail.sdk.local import RunningStack
from evaltrail.sdk.progress import progress_bar


def rebuild_everything(data_dir: Path | None, as_json: bool) -> None:
    async def rebuild_local(stack: RunningStack) -> None:
        await _rebuild(stack.grpc, stack.service_key, None, as_json)

    site = Site(data_dir)
    site.require_data()
    if site.is_cluster:
        settings = site.settings
        addresses = {host: settings.address_of(host) for host in JOURNAL_HOSTS}
        asyncio.run(
            _rebuild(addresses, settings.service_key, internal_certificates(settings), as_json)
        )
    elif site.running:
        asyncio.run(rebuild_local(site.running))
    else:
        run_stack(site.directory, 0, rebuild_local)


async def _rebuild(
    addresses: Mapping[str, str], service_key: str, certificates: Certificates | None, as_json: bool
) -> None:
    rebuilt, damaged = dict.fromkeys(JOURNAL_HOSTS, 0), []
    with progress_bar() as bar:
        for host in JOURNAL_HOSTS:
            task = bar.add_task(f"Rebuilding {host}", total=None)
            async with open_channel(addresses[host], certificates) as channel:
                steps = JournalServiceStub(channel).Rebuild(
                    RebuildRequest(), metadata=((API_KEY, service_key),)
                )
                try:
                    async for step in steps:
                        bar.update(task, completed=step.done, total=step.total)
                        if step.damage:
                            damaged.append(step.damage)
                        else:
                            rebuilt[host] += 1
                except grpc.aio.AioRpcError as error:
                    raise Failure(
                        f"the {host} service could not rebuild: {error.details()}"
                    ) from None
    if as_json:
        print_json({"rebuilt": rebuilt, "damaged": damaged})
    else:
        say(f"Rebuilt {sum(rebuilt.values()):,} entities from the log.")
    if damaged:
        raise Failure(f"the log is damaged, so these kept their tables: {'; '.join(damaged)}")
