"""Runs containers' commands on this machine, with only hosts, ports and paths changed.

Each pod gets a loopback address of its own, and each mount a folder.
"""

import re
import sysconfig
from functools import partial
from subprocess import PIPE, Popen

import trustme

from deploy.tests.programs import attempt, of_kind, pod_templates
from evaltrail.cli.local import programs
from evaltrail.cli.local.ports import free_ports
from harness.stack import eventually
from tests.deploy.support import Postgres, issue, status_at

SERVICES = ("gateway", "dataset", "experiment", "worker", "scheduler", "trace")
NATS_NODES = ("nats-0", "nats-1", "nats-2")
# The local PostgreSQL listens on the first.
ADDRESSES = {name: f"127.0.0.{n}" for n, name in enumerate(("postgres", *SERVICES, *NATS_NODES), 1)}
ADDRESSES |= {f"{name}.nats": ADDRESSES[name] for name in NATS_NODES}
ADDRESSES |= {"nats": ADDRESSES["nats-0"], "evaltrail": ADDRESSES["gateway"]}
_PORTS = ("4222", "6222", "8222", "5432", "8700", "8710", "8720")
_HOST = "|".join(map(re.escape, ADDRESSES))


class Machine:
    def __init__(self, home, processes):
        self.home, self.processes = home, processes
        self.ports = dict(zip(_PORTS, map(str, free_ports()), strict=False))

    def here(self, pod, mounts, text):
        own = ADDRESSES.get(pod, "127.0.0.1")
        text = re.sub(rf"\b({_HOST})(?=:({'|'.join(_PORTS)})\b)", lambda m: ADDRESSES[m[1]], text)
        text = re.sub(rf"\b({'|'.join(_PORTS)})\b", lambda m: self.ports[m[1]], text)
        text = re.sub(r"\b(0\.0\.0\.0|localhost)\b", own, text)
        if not mounts:
            return text
        return re.sub(rf"(?<![\w/])({'|'.join(mounts)})\b", lambda m: str(mounts[m[1]]), text)

    def prepare(self, pod, mounts, command, environment):
        here = partial(self.here, pod, mounts)
        path = [sysconfig.get_path("scripts"), programs.find(programs.NATS).path.parent]
        path += [programs.find(programs.POSTGRES).path.parent, "/usr/bin", "/bin"]
        environment = {name: here(value) for name, value in environment.items()}
        environment |= {"PATH": ":".join(map(str, path)), "TMPDIR": here("/tmp")}
        return list(map(here, command)), environment

    def url(self, pod, port, scheme="http"):
        return f"{scheme}://{ADDRESSES[pod]}:{self.ports[str(port)]}"

    def wait_for(self, probe):
        eventually(lambda: self.processes.check() and probe())


class Kubelet(Machine):
    def __init__(self, home, processes, manifests, secrets):
        super().__init__(home, processes)
        self.manifests, self.secrets, self.authority = manifests, secrets, trustme.CA()
        self._postgres = None

    def _spec(self, pod):
        return pod_templates(self.manifests)[re.sub(r"-\d$", "", pod)]["spec"]

    def issue(self, secret, folder):
        """As cert-manager would, for the addresses that stand in for the certificate's names."""
        certificates = [each["spec"] for each in of_kind(self.manifests, "Certificate").values()]
        (names,) = (each["dnsNames"] for each in certificates if each["secretName"] == secret)
        return issue(folder, self.authority, [ADDRESSES[n] for n in names if n in ADDRESSES])

    def mounts(self, pod):
        mounts = self._spec(pod)["containers"][0]["volumeMounts"]
        return {each["mountPath"]: self.home / pod / each["name"] for each in mounts}

    def _fill_volumes(self, pod):
        mounts = self.mounts(pod)
        for folder in mounts.values():
            folder.mkdir(parents=True, exist_ok=True)
        for volume in self._spec(pod)["volumes"]:
            folder = self.home / pod / volume["name"]
            if "secret" in volume:
                self.issue(volume["secret"]["secretName"], folder)
            elif "configMap" in volume:
                for name, text in self._config(volume["configMap"]).items():
                    (folder / name).write_text(self.here(pod, mounts, text))

    def _config(self, reference):
        return of_kind(self.manifests, "ConfigMap")[reference["name"]]["data"]

    def _environment(self, pod, container):
        known = {}
        for source in container.get("envFrom", []):
            known |= self._config(source["configMapRef"])
        for each in container.get("env", []):
            match each:
                case {"value": value}:  # Only earlier variables are filled in.
                    known[each["name"]] = re.sub(r"\$\((\w+)\)", lambda m: known[m[1]], value)
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    known[each["name"]] = pod
                case {"valueFrom": {"secretKeyRef": {"name": "evaltrail", "key": key} as secret}}:
                    if key in self.secrets or not secret.get("optional"):
                        known[each["name"]] = self.secrets[key]
                case _:
                    raise NotImplementedError(each)
        return known

    def container(self, pod, arguments=None):
        """Its command and its environment."""
        container = self._spec(pod)["containers"][0]
        self._fill_volumes(pod)
        command = container.get("command", ["evaltrail"]) + (arguments or container.get("args", []))
        return self.prepare(pod, self.mounts(pod), command, self._environment(pod, container))

    def start(self, pod):
        command, environment = self.container(pod)
        self.processes.start(pod, command, env=environment, cwd=self.home)

    def start_postgres(self):
        """With the manifest's arguments. The image's script is not here, so initdb is ours."""
        (_, *arguments), environment = self.container("postgres")
        password = environment["POSTGRES_PASSWORD"]
        self._postgres = Postgres(self.home / "tables", self.ports["5432"], password)
        for folder in self.mounts("postgres").values():
            self._postgres.give(folder)
        given, copied = str(self.home / "postgres"), str(self._postgres.own_data)
        self._postgres.start(self.processes, *(each.replace(given, copied) for each in arguments))

    def passes_probes(self, pod):
        container = self._spec(pod)["containers"][0]
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}

        def passes(probe):
            if "exec" in probe:
                command, environment = self.prepare(pod, {}, probe["exec"]["command"], {})
                return attempt(*command, env=environment).returncode == 0
            asked = probe["httpGet"]
            return status_at(self.url(pod, ports[asked["port"]]) + asked["path"]) == 200

        return all(passes(probe) for name, probe in container.items() if name.endswith("Probe"))

    def wait_until_ready(self, *pods):
        for pod in pods:
            self.wait_for(partial(self.passes_probes, pod))

    def renew(self, pod):
        """Replace a server's certificate under its running sidecar. Returns the new one."""
        server, sidecar = self._spec(pod)["containers"]
        mounts = self.mounts(pod)
        files = mounts["/etc/tls"]
        if pod == "postgres":
            data = self._postgres.data
            mounts = {self._environment(pod, server)["PGDATA"]: data, "/etc/tls": data / "tls"}
        # It waits for a line in place of a minute, and says when it does.
        script = self.here(pod, mounts, sidecar["command"][-1]).replace("sleep 60", "echo; read _")
        with Popen(["sh", "-c", script], stdin=PIPE, stdout=PIPE) as watching:
            watching.stdout.readline()
            self.issue(f"{server['name']}-tls", files)
            if pod == "postgres":
                self._postgres.give(files)
            watching.communicate(b"\n")
        return (files / "tls.crt").read_text()
