import re
import subprocess
import sys
import sysconfig

from harness.stack import clean_environment
from tests.support import ROOT


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*command, **environment):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=clean_environment() | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        ROOT,
    )
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    # The dependencies' folder is only on the path, so the checkout's .pth file in it is not read.
    path = f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"
    demo = ("-m", "evaltrail.cli", "demo", "--exit", "--port", "0", "--data-dir", "data")
    printed = run("venv/bin/python", *demo, PYTHONPATH=path)

    promised = re.search(r"```text\n(.*)\n", (ROOT / "README.md").read_text())[1]
    assert promised in printed
