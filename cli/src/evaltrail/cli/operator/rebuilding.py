"""Asking each service to rebuild its tables."""

from pathlib import Path

import grpc

from evaltrail.api.v1.audit_pb2 import RebuildRequest
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.cli.commands.options import Failure
from evaltrail.cli.operator.services import Services, with_services
from evaltrail.cli.operator.site import Site
from evaltrail.cli.output import print_json, say
from evaltrail.core.rpc.calls import API_KEY
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.sdk.progress import progress_bar


def rebuild_everything(data_dir: Path | None, as_json: bool) -> None:
    site = Site(data_dir)
    site.require_data()
    with_services(site, lambda services: _rebuild(services, as_json))


async def _rebuild(services: Services, as_json: bool) -> None:
    rebuilt, damaged = dict.fromkeys(JOURNAL_HOSTS, 0), []
    with progress_bar() as bar:
        for host in JOURNAL_HOSTS:
            task = bar.add_task(f"Rebuilding {host}", total=None)
            async with services.channel(host) as channel:
                steps = JournalServiceStub(channel).Rebuild(
                    RebuildRequest(), metadata=((API_KEY, services.key),)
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
