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


def test_the_readmes_commands_work(api, model, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "question,answer\n" + "".join(f"q{n},Q{n}\n" for n in range(9))
    )
    (commands,) = re.findall(
        r"```sh\n(evaltrail import.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    environment = {
        "PATH": f"{sysconfig.get_path('scripts')}:/usr/bin:/bin",
        "EVALTRAIL_URL": api.url,
        "EVALTRAIL_API_KEY": api.key,
        "MODEL_URL": model.url,
        "MODEL": "fake",
    }
    printed = subprocess.check_output(
        ["sh", "-ec", commands], cwd=tmp_path, env=environment, text=True
    )
    assert "exact_match regressed by 100.0 points" in printed
