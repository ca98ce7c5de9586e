import json
import signal
import socket
import stat
import subprocess
import threading

import psutil
import pytest

from harness.stack import EVALTRAIL, Stack, clean_environment, eventually
from tests.support import Api, ok

NAMES = {"nats", "postgres", "gateway", "dataset", "experiment", "worker", "scheduler", "trace"}


def up(path, *arguments, **environment):
    command = [*EVALTRAIL, "up", "--data-dir", str(path), *arguments]
    return subprocess.run(
        command, env=clean_environment() | environment, capture_output=True, text=True
    )


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_status_names_every_process_and_no_secret(stack):
    done = stack.command("status", "--json")
    status = json.loads(done.stdout)
    assert (status["url"], set(status["processes"])) == (stack.url, NAMES)
    assert stack.admin_key not in done.stdout


def test_everything_listens_on_loopback_and_keys_are_private(stack):
    connections = [each for name in NAMES for each in stack.process(name).net_connections()]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in connections if c.status == "LISTEN"} == {
        "127.0.0.1"
    }
    for name in ("admin.key", "secrets.key", "servers.key", "stack.json", "nats/nats.conf"):
        assert stat.S_IMODE((stack.directory.path / name).stat().st_mode) == 0o600
    assert (
        json.loads((stack.directory.path / "nats/nats.conf").read_text())["jetstream"][
            "sync_interval"
        ]
        == "always"
    )


def test_a_second_up_on_one_directory_says_what_to_do(stack):
    done = up(stack.directory.path)
    assert (done.returncode, "already running" in done.stderr, "--data-dir" in done.stderr) == (
        1,
        True,
        True,
    )
    assert stack.is_ready()
    assert stack.state.url == stack.url


def test_a_taken_port_says_what_to_do(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = up(tmp_path, "--port", str(taken.getsockname()[1]))
    assert (done.returncode, "already in use. Choose another with --port" in done.stderr) == (
        1,
        True,
    )


@pytest.mark.parametrize(
    ("variable", "package"),
    [("EVALTRAIL_NATS_SERVER", "nats-server"), ("EVALTRAIL_POSTGRES", "postgresql")],
)
def test_a_missing_program_says_what_to_do(tmp_path, variable, package):
    done = up(tmp_path, "--port", "0", **{variable: str(tmp_path / "missing")})
    assert (done.returncode, f"Install your system's {package} package" in done.stderr) == (1, True)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_it_ends_it_leaves_nothing_running_and_loses_nothing(own_stack, how):
    dataset = own_stack.api.dataset([{"input": "kept"}])
    children = psutil.Process(own_stack.up.pid).children(recursive=True)
    own_stack.up.send_signal(how)
    assert own_stack.up.wait() == (-how if how == signal.SIGKILL else 0)

    with Stack(own_stack.directory.path) as again, Api(again.url, own_stack.admin_key) as api:
        assert all(map(is_gone, children))
        assert api.items(dataset)[0]["input"] == "kept"
    assert "not running" in again.command("status").stderr


def test_a_request_under_way_is_finished_before_stopping(own_stack):
    api, dataset = own_stack.api, own_stack.api.dataset()
    sending = threading.Event()

    def slow_body():
        yield b'{"items":['
        sending.set()
        eventually(lambda: not own_stack.is_ready())
        yield b'{"input":1}]}'

    threading.Thread(
        target=lambda: sending.wait() and own_stack.is_ready() and own_stack.up.terminate()
    ).start()
    assert ok(api.http.post(f"datasets/{dataset}/items", content=slow_body()))["version"] == 1


def test_keys_given_in_the_environment_are_used_and_not_kept(tmp_path):
    given = {"EVALTRAIL_ADMIN_KEY": "given-admin-key", "EVALTRAIL_SECRETS_KEY": "given-secrets-key"}
    with Stack(tmp_path, given) as stack, Api(stack.url, "given-admin-key") as api:
        assert api.get("projects")["projects"][0]["name"] == "default"
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not any(b"given-" in path.read_bytes() for path in files if "postgres" not in path.parts)


def test_serve_names_the_setting_that_is_missing():
    done = subprocess.run(
        [*EVALTRAIL, "serve", "dataset"], env=clean_environment(), capture_output=True, text=True
    )
    assert (done.returncode, "EVALTRAIL_SECRETS_KEY" in done.stderr) == (1, True)
