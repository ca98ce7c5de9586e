"""Certificates, and processes that no supervisor looks after."""

import shutil
import signal
import ssl
import subprocess
from contextlib import suppress

import httpx

from evaltrail.cli.local import programs, servers


def issue(folder, authority, names=("127.0.0.1",), **dates):
    """The files of a cert-manager secret."""
    folder.mkdir(exist_ok=True)
    certificate = authority.issue_cert(*names, **dates)
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    (folder / "tls.key").chmod(0o600)
    return folder


def trusting(folder):
    return ssl.create_default_context(cafile=folder / "ca.crt")


def status_at(url, verify=False):
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=verify, trust_env=False).status_code


class Processes:
    def __init__(self, logs):
        self._logs, self._running = logs, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(*self._running)

    def start(self, name, command, stop_signal=signal.SIGKILL, **options):
        with (self._logs / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self._running[name] = process, (command, stop_signal), options

    def stop(self, *names, by=None):
        """Their exit codes."""
        for process, (_, stop_signal), _ in map(self._running.get, names):
            process.send_signal(by or stop_signal)
        codes = [self._running[name][0].wait() for name in names]
        self._running = {name: each for name, each in self._running.items() if name not in names}
        return codes

    def restart(self, name):
        _, arguments, options = self._running[name]
        self.stop(name)
        self.start(name, *arguments, **options)

    def log(self, name):
        return (self._logs / f"{name}.log").read_text()

    def check(self):
        for name, (process, _, _) in self._running.items():
            assert process.poll() is None, f"{name} ended:\n{self.log(name)[-2000:]}"
        return True


class Postgres:
    def __init__(self, folder, port, password):
        program = programs.find(programs.POSTGRES)
        self._child = servers.postgres_child(program, folder, port, password)
        self.data = folder / str(program.version[0])
        # The same folder, by a way that is open to the user that it runs as.
        self.own_data = self._child.command[self._child.command.index("-D") + 1]

    def give(self, folder):
        """It takes only a key that it owns."""
        copy = shutil.copytree(folder, self.data / folder.name, dirs_exist_ok=True)
        for path in (copy, *copy.iterdir()):
            shutil.chown(path, self.data.stat().st_uid)

    def start(self, processes, *options):
        command = [*self._child.command, *options]
        processes.start("postgres", command, signal.SIGINT, **self._child.options)
