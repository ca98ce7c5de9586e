"""Real services, NATS and PostgreSQL, each of which demands a certificate."""

import asyncio
import json
import subprocess
from datetime import UTC, datetime
from types import SimpleNamespace

import asyncpg
import grpc
import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from evaltrail.cli.local import programs
from evaltrail.cli.local.ports import free_ports
from evaltrail.core import tls
from evaltrail.core.errors import Fatal
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.core.settings import read_settings
from evaltrail.sdk import AsyncClient, Unreachable
from harness.stack import EVALTRAIL, clean_environment, eventually
from tests.deploy.support import Postgres, Processes, issue, status_at, trusting
from tests.support import Api, is_serving

KEY = "et_admin"


def settings_for(folder):
    return {
        "EVALTRAIL_SECRETS_KEY": "secret",
        "EVALTRAIL_TLS_CERT": f"{folder}/tls.crt",
        "EVALTRAIL_TLS_KEY": f"{folder}/tls.key",
        "EVALTRAIL_TLS_CA": f"{folder}/ca.crt",
    }


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("stranger"), trustme.CA())


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    home, ports = tmp_path_factory.mktemp("secured"), free_ports()
    files = issue(home / "tls", trustme.CA())
    nats_port, postgres_port, http_port = next(ports), next(ports), next(ports)
    own = {name: (next(ports), next(ports)) for name in JOURNAL_HOSTS}
    addresses = {name: f"127.0.0.1:{port}" for name, (port, _) in own.items()}
    environment = {
        **clean_environment(),
        **settings_for(files),
        **{f"EVALTRAIL_{name.upper()}_ADDRESS": at for name, at in addresses.items()},
        "EVALTRAIL_TLS_CLIENT_CA": f"{files}/ca.crt",
        "EVALTRAIL_ADMIN_KEY": KEY,
        "EVALTRAIL_NATS_URL": f"nats://127.0.0.1:{nats_port}",
        "EVALTRAIL_DATABASE_URL": f"postgresql://evaltrail:pw@127.0.0.1:{postgres_port}/postgres",
        "EVALTRAIL_HTTP_PORT": str(http_port),
    }
    with Processes(home) as processes:
        nats = f"-js -sd nats -a 127.0.0.1 -p {nats_port} --tlsverify --tlscacert tls/ca.crt"
        nats += " --tlscert tls/tls.crt --tlskey tls/tls.key"
        processes.start("nats", [programs.find(programs.NATS).path, *nats.split()], cwd=home)
        for name, (port, metrics) in own.items():
            listening = {"EVALTRAIL_GRPC_PORT": str(port), "EVALTRAIL_METRICS_PORT": str(metrics)}
            processes.start(name, [*EVALTRAIL, "serve", name], env=environment | listening)
        postgres = Postgres(home / "postgres", postgres_port, "pw")
        postgres.give(files)
        rule = "hostssl all all all scram-sha-256 clientcert=verify-ca"
        (postgres.data / "pg_hba.conf").write_text(rule)
        options = "--ssl_cert_file=tls/tls.crt --ssl_key_file=tls/tls.key --ssl_ca_file=tls/ca.crt"
        postgres.start(processes, "--ssl=on", *options.split())
        url = f"https://127.0.0.1:{http_port}"

        def wait_until_ready():
            ready = f"{url}/readyz"
            eventually(lambda: processes.check() and status_at(ready, trusting(files)) == 200)

        wait_until_ready()
        yield SimpleNamespace(
            url=url,
            files=files,
            grpc=addresses,
            probes=f"http://127.0.0.1:{own['dataset'][1]}",
            environment=environment,
            processes=processes,
            postgres=postgres,
            wait_until_ready=wait_until_ready,
        )


def credentials(trusted, own=None):
    identity = [(own / name).read_bytes() for name in ("tls.key", "tls.crt")] if own else []
    return grpc.ssl_channel_credentials((trusted / "ca.crt").read_bytes(), *identity)


def answers(address, trusted, own=None):
    with grpc.secure_channel(address, credentials(trusted, own)) as channel:
        return is_serving(channel)


def test_grpc_answers_only_a_certificate_from_the_authority(secured, stranger):
    for address in secured.grpc.values():
        assert answers(address, secured.files, secured.files)
        assert not answers(address, secured.files)
        assert not answers(address, secured.files, stranger)
        with grpc.insecure_channel(address) as plain:
            assert not is_serving(plain)


def test_http_needs_tls_and_no_certificate(secured, stranger):
    assert status_at(f"{secured.url}/healthz", trusting(secured.files)) == 200
    assert status_at(f"{secured.url}/healthz", trusting(stranger)) is None
    assert status_at(f"{secured.url}/healthz".replace("https", "http")) is None


def test_an_exporter_with_a_certificate_sends_spans_over_grpc(secured):
    own = credentials(secured.files, secured.files)
    exporter = OTLPSpanExporter(secured.grpc["trace"], credentials=own, headers={"x-api-key": KEY})
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("test").start_span("over mutual TLS").end()
    provider.shutdown()
    with Api(secured.url, KEY, trusting(secured.files)) as api:
        assert [each["name"] for each in api.get("traces")["traces"]] == ["over mutual TLS"]


async def test_the_sdk_trusts_the_authority_that_it_is_given(secured, stranger, monkeypatch):
    monkeypatch.setenv("EVALTRAIL_TLS_CA", f"{secured.files}/ca.crt")
    async with AsyncClient(secured.url, KEY) as client:
        assert (await client.rest.post("datasets", name="private"))["name"] == "private"
    for other in (f"{stranger}/ca.crt", ""):
        monkeypatch.setenv("EVALTRAIL_TLS_CA", other)
        async with AsyncClient(secured.url, KEY, retry_seconds=3600) as client:
            with pytest.raises(Unreachable, match=r"not trusted.*EVALTRAIL_TLS_CA"):
                await client.rest.get("datasets")


async def test_the_sdk_says_what_is_wrong_with_an_address(secured, monkeypatch):
    monkeypatch.setenv("EVALTRAIL_TLS_CA", f"{secured.files}/ca.crt")
    for url, message in (
        (secured.url.replace("https", "http"), "must begin with https:$"),
        (secured.url.replace("127.0.0.1", "localhost"), r"not valid for 'localhost'\.$"),
    ):
        async with AsyncClient(url, KEY, retry_seconds=0) as client:
            with pytest.raises(Unreachable, match=message):
                await client.rest.get("datasets")


def test_an_operators_command_needs_a_certificate(secured):
    def rebuild(**changes):
        command, environment = [*EVALTRAIL, "rebuild", "--json"], secured.environment | changes
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert json.loads(rebuild().stdout)["rebuilt"]["gateway"] > 0
    refused = rebuild(EVALTRAIL_TLS_CERT="", EVALTRAIL_TLS_KEY="", EVALTRAIL_TLS_CLIENT_CA="")
    assert "could not rebuild" in refused.stderr


def test_a_service_refuses_servers_that_cannot_prove_themselves(secured, stranger, stack):
    async def connect(settings):
        await asyncpg.connect(settings.database_url)

    for name, servers, nats_error, postgres_error in (
        ("doubter", secured.environment, "CERTIFICATE_VERIFY_FAILED", "CERTIFICATE_VERIFY_FAILED"),
        ("insister", stack.service_environment, "SecureConnWanted", "rejected SSL upgrade"),
    ):
        port = next(free_ports())
        environment = servers | settings_for(stranger)
        environment["EVALTRAIL_DATABASE_URL"] = servers["EVALTRAIL_DATABASE_URL"].partition("?")[0]
        environment["EVALTRAIL_METRICS_PORT"] = str(port)
        with pytest.raises(OSError, match=postgres_error):
            asyncio.run(connect(read_settings(environment)))
        with Processes(secured.files.parent) as own:
            own.start(name, [*EVALTRAIL, "serve", "worker"], env=environment)
            eventually(lambda: own.check() and nats_error in own.log(name))  # noqa: B023
            # Probes need no certificate, and an outage is no reason for a restart.
            assert status_at(f"http://127.0.0.1:{port}/readyz") == 503
            assert status_at(f"http://127.0.0.1:{port}/livez") == 200
    assert status_at(f"{secured.probes}/readyz") == 200


def test_running_services_move_to_renewed_certificates(secured, tmp_path):
    """Even the authority changes, so nothing that kept its old files could connect again."""
    old = tmp_path / "old"
    secured.files.rename(old)
    secured.postgres.give(issue(secured.files, trustme.CA()))
    for name in ("nats", "postgres", "dataset"):
        secured.processes.restart(name)
    secured.wait_until_ready()

    with Api(secured.url, KEY, trusting(secured.files)) as api:
        assert api.post("datasets", name="renewed")["name"] == "renewed"
    assert answers(secured.grpc["gateway"], secured.files, secured.files)
    assert not answers(secured.grpc["gateway"], secured.files, old)


def test_a_half_done_renewal_keeps_the_earlier_certificate(tmp_path, stranger, monkeypatch):
    monkeypatch.setattr(tls, "REREAD_SECONDS", 0)
    certificates = tls.internal_certificates(
        read_settings(settings_for(issue(tmp_path, trustme.CA())))
    )
    earlier = certificates.current()
    (tmp_path / "tls.key").unlink()
    assert certificates.current() is earlier
    (tmp_path / "tls.key").write_bytes((stranger / "tls.key").read_bytes())
    assert certificates.current() is earlier
    (tmp_path / "tls.crt").write_bytes((stranger / "tls.crt").read_bytes())
    assert certificates.current() is not earlier


@pytest.mark.parametrize(
    "dates",
    [
        {"not_after": datetime(2020, 1, 1, tzinfo=UTC)},
        {"not_before": datetime(2900, 1, 1, tzinfo=UTC)},
    ],
)
def test_a_certificate_that_is_out_of_date_replaces_none(tmp_path, monkeypatch, dates):
    monkeypatch.setattr(tls, "REREAD_SECONDS", 0)
    authority = trustme.CA()
    files = tls.Files(*(f"{issue(tmp_path, authority)}/tls.{each}" for each in ("crt", "key")))
    certificates = tls.Certificates(files)
    earlier = certificates.current()
    issue(tmp_path, authority, **dates)
    assert certificates.current() is earlier
    with pytest.raises(Fatal, match="valid only from"):
        tls.Certificates(files)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"KEY": ""}, "EVALTRAIL_TLS_CERT needs EVALTRAIL_TLS_KEY"),
        ({"CA": ""}, "EVALTRAIL_TLS_CERT needs EVALTRAIL_TLS_CA"),
        ({"CERT": "", "KEY": "", "CLIENT_CA": "a"}, "CLIENT_CA needs EVALTRAIL_TLS_CERT"),
        ({"HTTP_KEY": "a"}, "HTTP_KEY needs EVALTRAIL_TLS_HTTP_CERT"),
        ({"CA": "missing.crt"}, "No such file or directory: 'missing.crt'"),
        ({"KEY": __file__}, "must be PEM"),
        ({"CLIENT_CA": __file__}, "must be PEM"),
    ],
)
def test_half_a_setup_is_refused(stranger, changes, message):
    changes = {f"EVALTRAIL_TLS_{name}": value for name, value in changes.items()}
    with pytest.raises(Fatal, match=message):
        tls.internal_certificates(read_settings(settings_for(stranger) | changes))


def test_the_http_port_can_have_a_certificate_of_its_own(stranger, tmp_path):
    public = issue(tmp_path, trustme.CA())
    http = {
        "EVALTRAIL_TLS_HTTP_CERT": f"{public}/tls.crt",
        "EVALTRAIL_TLS_HTTP_KEY": f"{public}/tls.key",
    }
    for others in (settings_for(stranger), {"EVALTRAIL_SECRETS_KEY": "secret"}):
        loaded = tls.http_certificates(read_settings(others | http)).current()
        assert loaded.contents[0] == (public / "tls.crt").read_bytes()


def test_a_database_url_that_chooses_its_own_tls_is_left_alone(stranger):
    url = "postgresql://db/evaltrail?sslmode=verify-ca&sslrootcert=cloud.crt"
    settings = read_settings(settings_for(stranger) | {"EVALTRAIL_DATABASE_URL": url})
    assert settings.database_url == url


def test_a_local_stack_ignores_the_shells_tls_settings(stack):
    environment = stack.environment | {"EVALTRAIL_TLS_CA": "missing.crt"}
    for command in (["datasets"], ["backup", stack.directory.path / "tls.backup"]):
        subprocess.run([*EVALTRAIL, *command], env=environment, check=True)
