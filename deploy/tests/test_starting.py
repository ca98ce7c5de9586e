"""Each process starts with the command and the environment that its manifest gives it."""

import json
import shutil
import signal
import socket
import ssl
import struct

import httpx
import pytest

from deploy.tests.pods import ADDRESSES, NATS_NODES, SERVICES, Kubelet, Machine
from deploy.tests.programs import attempt, built, run
from tests.deploy.support import Postgres, Processes, status_at, trusting
from tests.support import ROOT, Api, FakeModel, numbered_items

# NATS would take a bare password like this one for a number.
PASSWORD = "4e2f00d"
SECRETS = {"secrets-key": "s" * 64, "admin-key": "et_admin"}
PASSWORDS = {"nats-password": PASSWORD, "postgres-password": PASSWORD}


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def make_a_run(machine, scheme="http", verify=True):
    url = machine.url("gateway", 8700, scheme)
    machine.wait_for(lambda: status_at(f"{url}/readyz", verify) == 200)
    with Api(url, SECRETS["admin-key"], verify) as api, FakeModel() as model:
        done = api.run(api.dataset(numbered_items(3)), model)
        assert api.score(done["id"], "exact_match")["average"] == 1


def start_cluster(kubelet):
    for pod in (*NATS_NODES, *SERVICES):
        kubelet.start(pod)
    kubelet.start_postgres()
    kubelet.wait_until_ready(*NATS_NODES, "postgres", *SERVICES)


def back_up(kubelet):
    command, environment = kubelet.container("backup")
    folder = kubelet.mounts("backup")["/backups"]
    earlier = [folder / f"evaltrail-2020010{day}T000000Z.backup" for day in range(1, 9)]
    for path in earlier:
        path.touch()
    assert attempt(*command, env=environment | {"EVALTRAIL_SECRETS_KEY": ""}).returncode != 0
    assert sorted(folder.iterdir()) == earlier

    assert "Backed up" in run(*command, env=environment)
    *kept, newest = sorted(folder.iterdir())
    assert kept == earlier[2:]
    return newest.name


def certificate_of(kubelet, pod):
    """NATS greets before the handshake, and PostgreSQL is asked for one."""
    context = trusting(kubelet.home / "gateway/tls")
    context.load_cert_chain(*(kubelet.home / f"gateway/tls/tls.{end}" for end in ("crt", "key")))
    port = kubelet.ports["5432" if pod == "postgres" else "4222"]
    with socket.create_connection((ADDRESSES[pod], port)) as plain:
        if pod == "postgres":
            plain.sendall(struct.pack("!II", 8, 80877103))
        plain.recv(4096)
        with context.wrap_socket(plain, server_hostname=ADDRESSES[pod]) as secured:
            return ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True))


def test_the_bundled_overlay_with_tls(tmp_path, processes):
    kubelet = Kubelet(tmp_path, processes, built("bundled-tls"), SECRETS | PASSWORDS)
    start_cluster(kubelet)

    for pod in (*NATS_NODES, "postgres"):
        renewed = kubelet.renew(pod)
        kubelet.wait_for(lambda: certificate_of(kubelet, pod) == renewed)  # noqa: B023
    make_a_run(kubelet, "https", trusting(tmp_path / "gateway/tls"))
    backup = back_up(kubelet)

    for pod in NATS_NODES:
        state = httpx.get(f"{kubelet.url(pod, 8222)}/varz", trust_env=False).json()
        assert state["auth_required"]
        assert state["tls_verify"]
        assert state["cluster"]["tls_required"]
        assert state["jetstream"]["config"]["sync_always"]
        streams = httpx.get(f"{kubelet.url(pod, 8222)}/jsz?streams=1", trust_env=False).text
        assert "evaltrail-dataset-journal" in streams
    assert processes.stop(*SERVICES, by=signal.SIGTERM) == [0] * len(SERVICES)

    processes.stop(*NATS_NODES)
    for pod in NATS_NODES:
        shutil.rmtree(kubelet.mounts(pod)["/data"])
        kubelet.start(pod)
    kubelet.wait_until_ready(*NATS_NODES)
    command, environment = kubelet.container("backup", [f"evaltrail restore /backups/{backup}"])
    assert "Restored" in run(*command, env=environment)


def test_the_external_overlay_on_the_bundled_servers(tmp_path, processes):
    kubelet = Kubelet(tmp_path, processes, built("bundled"), SECRETS | PASSWORDS)
    for pod in NATS_NODES:
        kubelet.start(pod)
    kubelet.start_postgres()
    bundled = {pod: kubelet.container(pod) for pod in (*SERVICES, "backup")}

    given = bundled["gateway"][1]
    urls = {"nats-url": "EVALTRAIL_NATS_URL", "database-url": "EVALTRAIL_DATABASE_URL"}
    servers = kubelet.manifests
    kubelet.manifests = built("external")
    kubelet.secrets = SECRETS | {key: given[name] for key, name in urls.items()}
    for pod, (command, environment) in bundled.items():
        # The same settings, so this run speaks for the bundled overlay without TLS too.
        settings = {k: v for k, v in environment.items() if not k.endswith("_PASSWORD")}
        assert kubelet.container(pod) == (command, settings)
    for pod in SERVICES:
        kubelet.start(pod)
    kubelet.wait_until_ready(*SERVICES)
    make_a_run(kubelet)
    kubelet.manifests = servers
    kubelet.wait_until_ready(*NATS_NODES, "postgres")


def test_the_compose_file(tmp_path, processes):
    folder = tmp_path / "compose"
    shutil.copytree(ROOT / "deploy/compose", folder, ignore=shutil.ignore_patterns(".env"))
    secrets = [
        f"EVALTRAIL_SECRETS_KEY={SECRETS['secrets-key']}",
        f"EVALTRAIL_ADMIN_KEY={SECRETS['admin-key']}",
        f"NATS_PASSWORD={PASSWORD}",
        f"POSTGRES_PASSWORD={PASSWORD}",
    ]
    command = ["docker-compose", "config", "--format=json"]
    for missing in secrets:
        (folder / ".env").write_text("\n".join(set(secrets) - {missing}))
        assert missing.partition("=")[0] in attempt(*command, cwd=folder).stderr
    (folder / ".env").write_text("\n".join(secrets))
    services = json.loads(run(*command, cwd=folder))["services"]

    machine, mounts = Machine(tmp_path, processes), {"/data": tmp_path, "/etc/nats": folder}
    config = folder / "nats.conf"
    config.write_text(machine.here("nats", mounts, config.read_text()))
    for name in ("nats", *SERVICES):
        service = services[name]
        words = service["command"] if name == "nats" else ["evaltrail", *service["command"]]
        words, environment = machine.prepare(name, mounts, words, service["environment"])
        processes.start(name, words, env=environment)
    password = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    arguments = [machine.here("postgres", {}, each) for each in services["postgres"]["command"]]
    Postgres(tmp_path / "tables", machine.ports["5432"], password).start(processes, *arguments)
    make_a_run(machine)
    run(*machine.prepare("trace", {}, services["trace"]["healthcheck"]["test"][1:], {})[0])
