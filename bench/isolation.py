"""A network with only loopback in it, since Phoenix's gRPC port binds every interface."""

import os
import sys
from typing import NoReturn

_INSIDE = "BENCH_IS_ISOLATED"


def is_isolated() -> bool:
    return _INSIDE in os.environ


def start_again_without_network() -> NoReturn:
    unshare, program = ["unshare", "--net"], sys.orig_argv
    if os.geteuid():
        # It takes root to raise the interface, and PostgreSQL refuses root.
        unshare.append("--map-root-user")
        own = (f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}")
        program = ["unshare", *own, *program]
    script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
    os.execvpe(
        "unshare", [*unshare, "sh", "-c", script, "sh", *program], os.environ | {_INSIDE: "1"}
    )
