"""Parquet, read in a child process whose memory is capped.

Within one call, Arrow's native code can expand a few bytes into gigabytes. On some damaged files it
ends its process.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

from evaltrail.core.errors import Invalid, TooLarge, Unavailable
from evaltrail.core.limits import MEGABYTE
from evaltrail.dataset.files.rows import Table

MEMORY_BYTES_MAX = 768 * MEGABYTE
_CPU_SECONDS_MAX = 600
# Arrow's own pool sets aside far more than it uses, and that counts too.
_SPARING = {"ARROW_DEFAULT_MEMORY_POOL": "system"}


@contextmanager
def open_parquet(file: IO[bytes]) -> Iterator[Table]:
    file.flush()
    command, environment = [sys.executable, "-P", "-m", __name__], os.environ | _SPARING
    with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, env=environment) as child:
        try:
            received = _received(child)
            yield Table("parquet", received, columns=next(received))
        finally:
            child.kill()


def _received(child: subprocess.Popen[bytes]) -> Iterator[Any]:
    assert child.stdout is not None
    try:
        while (sent := pickle.load(child.stdout)) is not None:
            if isinstance(sent, Exception):
                raise sent
            yield sent
    except MemoryError:
        raise TooLarge(
            "a few rows of this file, once decompressed, take more memory than the limit of"
            f" {MEMORY_BYTES_MAX // MEGABYTE} MB"
        ) from None
    except (EOFError, pickle.UnpicklingError):
        if -child.wait() in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            raise Unavailable("the process that read the file was stopped; try again") from None
        raise Invalid("the Parquet file cannot be read: it is damaged") from None


def main() -> None:
    sys.modules["numpy"] = None  # type: ignore[assignment]  # Arrow works, and starts sooner.
    from evaltrail.dataset.files.parquet import read_parquet

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES_MAX, MEMORY_BYTES_MAX))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS_MAX, _CPU_SECONDS_MAX + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold what the user wrote.
    try:
        for each in chain(read_parquet(sys.stdin.buffer), [None]):
            pickle.dump(each, sys.stdout.buffer)
    except Exception as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    main()
