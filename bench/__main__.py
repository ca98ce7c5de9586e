"""./dev bench [--quick] [SECTION ...]: prints Markdown tables. Each section gets a new stack."""

import argparse
import sys
import time
import traceback
from collections.abc import Awaitable, Callable

import uvloop

from bench import features, goals, isolation, memory, operating, others, scale
from bench.context import QUICK_DIVISOR, Bench, new_bench
from bench.peer import server, workloads
from evaltrail.cli.local import programs

SECTIONS: dict[str, Callable[[Bench], Awaitable[None]]] = {
    "peer": workloads.beside_phoenix,
    "goals": goals.goals,
    "scale-items": scale.items,
    "scale-rows": scale.rows,
    "scale-counts": scale.counts,
    "features": features.features,
    "operating": operating.operating,
    "others": others.others,
    "memory-requests": memory.requests,
    "memory-files": memory.files,
}
# The others run only when they are named.
BY_DEFAULT = [name for name in SECTIONS if not name.startswith("memory")]


async def _run(name: str, is_quick: bool) -> bool:
    """A section that fails does not cost the others their results."""
    started = time.perf_counter()
    try:
        async with new_bench(is_quick) as bench:
            await SECTIONS[name](bench)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        print(f"[{name} took {time.perf_counter() - started:.0f} s]", file=sys.stderr)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument(
        "--quick", action="store_true", help=f"1/{QUICK_DIVISOR} of the data, to try the benchmark"
    )
    arguments = parser.parse_args()
    names = arguments.sections or BY_DEFAULT
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if "peer" in names and not isolation.is_isolated():
        # Whatever has to be downloaded, while there is a network.
        server.install()
        programs.find(programs.NATS)
        programs.find(programs.POSTGRES)
        isolation.start_again_without_network()
    passed = [uvloop.run(_run(name, arguments.quick)) for name in names]
    sys.exit(not all(passed))


main()
