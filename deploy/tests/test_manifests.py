"""What a real kube-apiserver makes of the manifests, and what it cannot check."""

import copy
import re
import shutil

import pytest
import trustme
import yaml

from deploy.tests.programs import K8S, VARIANTS, attempt, built, of_kind, pod_templates, run
from evaltrail.cli.local.ports import free_ports
from evaltrail.core.settings import Settings
from evaltrail.core.store.store import POOL_SIZE
from harness.stack import eventually
from tests.deploy.support import Processes, issue
from tests.support import ROOT

each_variant = pytest.mark.parametrize("variant", VARIANTS)


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    home, ports = tmp_path_factory.mktemp("kubernetes"), free_ports()
    issue(home, trustme.CA())
    (home / "tokens.csv").write_text("secret,admin,1,system:masters\n")
    etcd, peer, port = (f"http://127.0.0.1:{next(ports)}", next(ports), next(ports))

    def kubectl(*arguments, **options):
        way = f"--server=https://127.0.0.1:{port} --certificate-authority=ca.crt --token=secret"
        return attempt("kubectl", *way.split(), "--cache-dir=c", *arguments, cwd=home, **options)

    def submit(manifests, dry_run="server"):
        flags = [f"--dry-run={dry_run}", "--validate=strict", "--warnings-as-errors"]
        return kubectl("create", *flags, "--filename=-", input=yaml.dump_all(manifests))

    commands = [
        f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}"
        f" --listen-peer-urls=http://127.0.0.1:{peer}",
        f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
        " --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv"
        " --service-account-key-file=tls.key --service-account-signing-key-file=tls.key"
        " --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24",
    ]
    with Processes(home) as processes:
        for command in map(str.split, commands):
            processes.start(command[0], command, cwd=home)
        eventually(lambda: processes.check() and kubectl("get", "--raw=/readyz").stdout == "ok")
        # No controller runs here to make the account.
        account = {"apiVersion": "v1", "kind": "ServiceAccount"}
        account["metadata"] = {"name": "default", "namespace": "evaltrail"}
        made = submit([*of_kind(built("bundled"), "Namespace").values(), account], "none")
        assert made.returncode == 0, made.stderr
        yield submit


def pods_of(manifests):
    """The security level only warns about a workload, and refuses a pod."""
    for name, template in copy.deepcopy(pod_templates(manifests)).items():
        if name in of_kind(manifests, "StatefulSet"):
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
            template["spec"]["volumes"].append(claim)
        template["metadata"] |= {"name": name, "namespace": "evaltrail"}
        yield {"apiVersion": "v1", "kind": "Pod", **template}


@each_variant
def test_the_api_server_accepts_the_manifests_and_their_pods(submit, variant):
    known = [m for m in built(variant) if m["kind"] not in ("Namespace", "Issuer", "Certificate")]
    everything = [*known, *pods_of(known)]
    answer = submit(everything)
    assert (answer.returncode, answer.stderr) == (0, "")
    assert answer.stdout.count("created") == len(everything)


def test_the_api_server_refuses_a_lax_pod_and_a_mistyped_field(submit):
    lax, mistyped, *_ = pods_of(built("external"))
    del lax["spec"]["securityContext"]["runAsNonRoot"]
    mistyped["spec"]["enableServiceLink"] = False
    answer = submit([lax, mistyped])
    assert 'forbidden: violates PodSecurity "restricted' in answer.stderr
    assert 'unknown field "spec.enableServiceLink"' in answer.stderr


@each_variant
def test_pods_are_confined_and_no_secret_is_shipped(variant):
    manifests = built(variant)
    assert not of_kind(manifests, "Secret")
    assert {each["metadata"].get("namespace", each["metadata"]["name"]) for each in manifests} == {
        "evaltrail"
    }
    for template in pod_templates(manifests).values():
        assert template["spec"]["enableServiceLinks"] is False
        for container in template["spec"]["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]
        assert "/tmp" in [m["mountPath"] for m in template["spec"]["containers"][0]["volumeMounts"]]


def test_the_manuals_kustomization_sets_the_image_and_the_url(tmp_path):
    mine = shutil.copytree(K8S, tmp_path / "k8s") / "mine"
    mine.mkdir()
    manual = (ROOT / "docs/kubernetes.md").read_text()
    (mine / "kustomization.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    manifests = run("kubectl", "kustomize", mine)
    assert manifests.count("image: your-registry/evaltrail:1") == 7
    assert "EVALTRAIL_PUBLIC_URL: https://evaltrail.example.com" in manifests


def test_every_variable_is_a_setting():
    files = [*(ROOT / "deploy").rglob("*.yaml"), *(ROOT / "deploy").rglob("*.env")]
    files = [path for path in files if path.name != ".env"] + [ROOT / "docs/kubernetes.md"]
    named = {name for path in files for name in re.findall(r"EVALTRAIL_\w+", path.read_text())}
    assert named <= {*Settings.__struct_encode_fields__, "EVALTRAIL_URL", "EVALTRAIL_API_KEY"}


def test_postgres_has_room_for_a_rollout_at_the_autoscalers_maximum():
    manifests, replicas = built("bundled"), 0
    scalers = of_kind(manifests, "HorizontalPodAutoscaler")
    for name, deployment in of_kind(manifests, "Deployment").items():
        if "EVALTRAIL_DATABASE_URL" in str(deployment):
            most = deployment["spec"].get("replicas") or scalers[name]["spec"]["maxReplicas"]
            replicas += most + 2  # One that is starting, and one that is stopping.
    needed = replicas * (3 * POOL_SIZE + 1)
    assert needed < int(re.search(r"max_connections=(\d+)", str(manifests))[1])
    assert f"{needed} connections" in (ROOT / "docs/kubernetes.md").read_text()


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in selector.get("matchExpressions", [])
    )


def test_the_network_policies_open_just_the_ways_that_are_used():
    manifests = built("bundled")
    labels = {name: each["metadata"]["labels"] for name, each in pod_templates(manifests).items()}

    def allows(pod, direction, side, other, port):
        return any(
            port in [each["port"] for each in rule.get("ports", [{"port": port}])]
            and any(
                "podSelector" in peer and selects(peer["podSelector"], labels[other])
                for peer in rule.get(side, [{"podSelector": {}}])
            )
            for policy in of_kind(manifests, "NetworkPolicy").values()
            if selects(policy["spec"]["podSelector"], labels[pod])
            for rule in policy["spec"].get(direction, [])
        )

    def callers_of(target, port):
        return {
            source
            for source in labels
            if allows(source, "egress", "to", target, port)
            and allows(target, "ingress", "from", source, port)
        }

    ours = labels.keys() - {"nats", "postgres"}
    assert callers_of("nats", 4222) == ours
    assert callers_of("nats", 6222) == {"nats"}
    assert callers_of("nats", 8222) == set()
    assert callers_of("postgres", 5432) == ours - {"worker"}
    for name in ours - {"worker", "backup"}:
        assert callers_of(name, 8710) == ours
