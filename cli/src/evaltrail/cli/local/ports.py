"""Choosing ports on loopback."""

import random
import socket
from collections.abc import Iterator

from evaltrail.cli.commands.options import Failure

LOOPBACK = "127.0.0.1"
# Below the range that outgoing connections use, so none can take the port of a restarting child.
_PORTS = range(20_000, 32_000)
# Enough for a stack.
_BLOCK = 16


def _problem_with(port: int) -> str | None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        return str(error.strerror).partition(" (")[0].lower()
    return None


def free_ports() -> Iterator[int]:
    """In blocks, so that two stacks that start at once seldom choose the same."""
    starts = _PORTS[::_BLOCK]
    for start in random.sample(starts, len(starts)):
        yield from (port for port in range(start, start + _BLOCK) if not _problem_with(port))


def require_free(port: int) -> None:
    if problem := _problem_with(port):
        raise Failure(f"cannot use port {port}: {problem}. Choose another with --port, or --port 0")
