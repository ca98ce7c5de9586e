"""A scheduler whose clock shows the time in a file."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path

from evaltrail.core.process import run_service
from evaltrail.core.settings import read_settings
from evaltrail.scheduler.main import assemble


def clock():
    return datetime.fromisoformat(Path(sys.argv[1]).read_text())


run_service("scheduler", read_settings(), partial(assemble, clock=clock))
