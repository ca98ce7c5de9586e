"""Asking each service to rebuild its tables."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

import grpc

from evaltrail.api.v1.audit_pb2 import RebuildRequest
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.cli.commands.options import Failure
from evaltrail.cli.local.stack import run_stack
from evaltrail.cli.output import print_json, say
from evaltrail.core.errors import Fatal
from evaltrail.core.rpc.calls import API_KEY
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, open_channel
from evaltrail.core.settings import read_settings
from evaltrail.sdk.local import DataDirectory, RunningStack
from evaltrail.sdk.progress import progress_bar


def rebuild_everything(data_dir: Path | None, as_json: bool) -> None:
    async def rebuild_local(stack: RunningStack) -> None:
        await _rebuild(stack.grpc, stack.service_key, as_json)

    directory = DataDirectory(data_dir)
    if data_dir is None and "EVALTRAIL_NATS_URL" in os.environ:
        try:
            settings = read_settings()
        except Fatal as error:
            raise Failure(error) from None
        addresses = {host: settings.address_of(host) for host in JOURNAL_HOSTS}
        asyncio.run(_rebuild(addresses, settings.service_key, as_json))
    elif running := directory.running_stack():
        asyncio.run(rebuild_local(running))
    elif (directory.path / "nats").is_dir():
        run_stack(directory, 0, rebuild_local)
    else:
        raise Failure(f"there is no Evaltrail data in {directory.path}")


async def _rebuild(addresses: Mapping[str, str], service_key: str, as_json: bool) -> None:
    rebuilt, damaged = dict.fromkeys(JOURNAL_HOSTS, 0), []
    with progress_bar() as bar:
        for host in JOURNAL_HOSTS:
            task = bar.add_task(f"Rebuilding {host}", total=None)
            async with open_channel(addresses[host]) as channel:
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
