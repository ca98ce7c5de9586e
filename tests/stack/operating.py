"""Running the operator's commands in this process, which saves each the time of its imports."""

import json
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from click.testing import CliRunner

from evaltrail.cli.main import main
from evaltrail.cli.operator.backup_file import Backup, BackupWriter
from evaltrail.cli.operator.site import Site
from harness.stack import eventually
from tests.support import Api, numbered_items


def operate(environment, *arguments):
    others = dict.fromkeys(name for name in os.environ if name.startswith("EVALTRAIL_"))
    return CliRunner().invoke(
        main, list(map(str, arguments)), env=others | environment, catch_exceptions=False
    )


def succeed(environment, *arguments):
    result = operate(environment, *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def with_servers(stack, work):
    """Gives the work the NATS and PostgreSQL of a stack, running or stopped."""
    return Site(stack.directory.path).run(work)


def cluster_settings(stack):
    """What `serve` is given, so that a command finds the servers as it would a cluster's."""
    settings = {k: v for k, v in stack.service_environment.items() if k.startswith("EVALTRAIL_")}
    return settings | {"EVALTRAIL_DATA_DIR": "/nowhere"}


def messages_in(path):
    with path.open("rb") as file:
        backup, streams = Backup(file), {}
        for part in backup.messages():
            streams.setdefault(part.stream, []).extend(part.messages)
        return backup.manifest, streams


def write_backup(path, manifest, streams):
    with path.open("wb") as file:
        writer = BackupWriter(file)
        for name, messages in streams.items():
            for stored in messages:
                writer.add(name, stored)
        writer.finish(manifest)
    return path


@contextmanager
def busy(stack):
    """Keeps writing things that refer to one another, across services, and erasing some."""
    stop, begun = threading.Event(), threading.Event()

    def write():
        with Api(stack.url, stack.admin_key) as api:
            while not stop.is_set():
                project = api.post("projects", name=uuid.uuid4().hex)["id"]
                dataset = api.dataset(numbered_items(3), projectId=project)
                fields = {"projectId": project, "datasetId": dataset, "datasetVersion": 1}
                api.experiment([{"input": "q", "scores": {"s": 1}}], **fields)
                begun.set()

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write) for _ in range(2)]
        try:
            eventually(lambda: begun.is_set() or any(writer.done() for writer in writers))
            yield
        finally:
            stop.set()
        for writer in writers:
            writer.result()
