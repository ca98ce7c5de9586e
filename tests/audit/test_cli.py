import json
import subprocess

from click.testing import CliRunner

from evaltrail.cli.main import main
from harness.stack import EVALTRAIL, clean_environment
from tests.audit.support import newest
from tests.support import numbered_items


def settings(api):
    return {"EVALTRAIL_URL": api.url, "EVALTRAIL_API_KEY": api.key}


def test_the_command_lists_shows_and_exports(api, tmp_path):
    def audit(*arguments, code=0):
        done = CliRunner().invoke(main, ["audit", *map(str, arguments)], env=settings(api))
        assert done.exit_code == code, done.output
        return done.output

    dataset = api.dataset(numbered_items(1), name="golden")
    api.post(f"datasets/{dataset}/items", items=[{"id": "i0", "input": "\x1b[2J"}])
    event = newest(api, "ItemsWritten")

    assert json.loads(audit("--request", event["requestId"], "--json"))["events"] == [event]
    assert event["id"] in audit("--entity", dataset)
    assert event["id"] in audit("--entity", "golden")
    assert 'item i0 changed\n  input\n    - "q0"\n    + "\\u001b[2J"\n' in audit(
        "show", event["id"]
    )
    audit("export", "--entity", dataset, "--values", "-o", tmp_path / "trail.csv")
    assert '"expectedOutput","","Q0"' in (tmp_path / "trail.csv").read_text()
    assert 'after "export"' in audit("--actor", "ann", "export", code=2)


def test_the_command_follows_until_its_key_is_revoked(api, root):
    with subprocess.Popen(
        [*EVALTRAIL, "audit", "follow", "--json", "--type", "DatasetCreated"],
        env=clean_environment() | settings(api),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert "Following" in process.stderr.readline()
            dataset = api.dataset()
            assert json.loads(process.stdout.readline())["event"]["entityId"] == dataset
            root.http.delete(f"keys/{api.key_id}")
            assert (process.wait(60), process.stdout.read()) == (1, "")
        finally:
            process.kill()
