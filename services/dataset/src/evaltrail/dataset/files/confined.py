"""Reading a file in a child process, whose memory is capped.

Only a cap stops native code that expands a few bytes into gigabytes within one call.
"""

import os
import pickle
import pkgutil
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, TypeVar

from evaltrail.core.errors import TooLarge
from evaltrail.core.limits import MEGABYTE

MEMORY_BYTES_MAX = 768 * MEGABYTE
# By default these two libraries set aside far more than they use, and that counts too.
_SPARING = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}

T = TypeVar("T")


@contextmanager
def confined(read: Callable[[IO[bytes]], Iterator[T]], file: IO[bytes]) -> Iterator[Iterator[T]]:
    """What `read` yields or refuses. It must be a module's own function."""
    file.flush()
    command = [sys.executable, "-P", "-m", __name__, f"{read.__module__}:{read.__name__}"]
    environment = os.environ | _SPARING
    with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout is not None
        try:
            yield _received(child.stdout)
        finally:
            child.kill()


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    try:
        while (sent := pickle.load(pipe)) is not None:
            if isinstance(sent, Exception):
                raise sent
            yield sent
    except (MemoryError, EOFError, pickle.UnpicklingError):  # Native code may end the process.
        raise TooLarge(
            "a few rows of this file, once decompressed, take more memory than the limit of"
            f" {MEMORY_BYTES_MAX // MEGABYTE} MB"
        ) from None


def main() -> None:
    read = pkgutil.resolve_name(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES_MAX, MEMORY_BYTES_MAX))
    send = partial(pickle.dump, file=sys.stdout.buffer)
    try:
        for each in read(sys.stdin.buffer):
            send(each)
        send(None)
    except Exception as error:
        send(error)


if __name__ == "__main__":
    main()
