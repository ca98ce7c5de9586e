"""The programs that `./dev manifests` installs."""

import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from harness.stack import clean_environment
from tests.support import ROOT

K8S = ROOT / "deploy/k8s"
VARIANTS = {
    "bundled": ("bundled", []),
    "bundled-tls": ("bundled", ["tls", "tls-servers"]),
    "external": ("external", []),
    "external-tls": ("external", ["tls"]),
}


def attempt(*command, **options):
    options.setdefault("env", clean_environment() | {"KUBECONFIG": os.devnull})
    return subprocess.run(command, capture_output=True, text=True, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def built(variant):
    """Through a kustomization of one's own, as the manual has it."""
    overlay, components = VARIANTS[variant]
    with TemporaryDirectory() as folder:
        source = os.path.relpath(K8S, folder)
        own = {
            "namespace": "evaltrail",
            "resources": [f"{source}/overlays/{overlay}"],
            "components": [f"{source}/components/{name}" for name in components],
        }
        Path(folder, "kustomization.yaml").write_text(yaml.dump(own))
        return list(yaml.load_all(run("kubectl", "kustomize", folder), yaml.CSafeLoader))


def of_kind(manifests, *kinds):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] in kinds}


def pod_templates(manifests):
    return {
        name: each["spec"].get("jobTemplate", each)["spec"]["template"]
        for name, each in of_kind(manifests, "Deployment", "StatefulSet", "CronJob").items()
    }
