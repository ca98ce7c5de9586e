import json
import subprocess
import sys
import textwrap

import pytest

from harness.stack import clean_environment


@pytest.fixture
def script(api, tmp_path):
    """Runs a user's program with only the settings changed. Returns the JSON that it last prints."""

    def run(code):
        inherited = {
            k: v
            for k, v in clean_environment().items()
            if not k.startswith(("LANGFUSE_", "BRAINTRUST_", "OTEL_"))
        }
        environment = inherited | {
            "LANGFUSE_BASE_URL": f"{api.url}/langfuse",
            "LANGFUSE_PUBLIC_KEY": "any",
            "LANGFUSE_SECRET_KEY": api.key,
            "BRAINTRUST_APP_URL": f"{api.url}/braintrust",
            "BRAINTRUST_API_KEY": api.key,
            "HOME": str(tmp_path),
        }
        (tmp_path / "program.py").write_text("import json\n" + textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, "program.py"],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
