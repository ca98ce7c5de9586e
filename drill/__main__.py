"""./dev drill [--faults N] [--seed S]: exits with 1 if anything was lost, doubled or wrong."""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
from pathlib import Path

from drill.faults import plan
from drill.report import report
from drill.running import run_drill


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev drill")
    parser.add_argument("--faults", type=int, default=28, help="default: 28, one of each kind")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument(
        "--pause", type=float, default=0.1, help="a client's mean rest between writes, in seconds"
    )
    options = parser.parse_args()
    path = Path(tempfile.mkdtemp(prefix="evaltrail-drill-"))
    print(f"Seed {options.seed}. The data and the logs are in {path}\n", flush=True)
    history = asyncio.run(run_drill(path, plan(options.seed, options.faults), options.pause))
    print(*report(history), sep="\n")
    if history.problems:
        sys.exit(1)
    shutil.rmtree(path)


main()
