"""Starts etcd and Kubernetes' own servers on loopback, and always stops them."""

import json
import secrets
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from nfrspec.api import keep_secret
from nfrspec.plugins.kubernetes import CONTROL_PLANE
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.clusters.remote import PATIENCE, attempts, required
from nfrspec.plugins.support.processes.run import Process, free_port, scratch_folder, started

# The API server's way to nodes, pods and services: a socket that does not exist. Their addresses
# are only text, and could be somebody else's. Its name is the reason that a client is given.
NO_CONTAINERS = "this-cluster-runs-no-containers"
_GO = {"GOGC": "200"}  # A little more memory for less CPU.
_CONTROLLERS = """
    deployment replicaset statefulset daemonset job endpoints endpointslice resourcequota disruption
    serviceaccount garbage-collector clusterrole-aggregation validatingadmissionpolicy-status
"""
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-controller-manager"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}
_DEAD_END = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": NO_CONTAINERS}}}
_EGRESS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [{"name": "cluster", "connection": _DEAD_END}],
}
# Nothing provisions volumes, so a claim has only to exist.
_VOLUME_PLUGINS = [{"name": name} for name in ("VolumeBinding", "VolumeZone", "NodeVolumeLimits")]
_SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"kubeconfig": "controllers.kubeconfig", "qps": 500, "burst": 500},
    "leaderElection": {"leaderElect": False},
    "podMaxBackoffSeconds": 1,
    "profiles": [{"plugins": {"multiPoint": {"disabled": _VOLUME_PLUGINS}}}],
}


@dataclass(frozen=True)
class ControlPlane:
    kubeconfig: Path  # an administrator's, with the context `local`
    audit_log: Path  # every write but the control plane's own
    processes: dict[Path, Process]  # by their logs
    api: httpx.AsyncClient  # an administrator's
    etcd: httpx.AsyncClient


@asynccontextmanager
async def running(for_simulated_nodes: bool = False) -> AsyncIterator[ControlPlane]:
    """With `for_simulated_nodes` it connects to no node, and leaves namespaces to its user."""
    etcd, api_server, controller_manager, scheduler = map(required, CONTROL_PLANE)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(scratch_folder("nfrspec-cluster-"))
        (store, peer, server), processes = _free_ports(3), dict[Path, Process]()

        async def start(program: str, flags: str) -> None:
            log = folder / f"{Path(program).name}.log"
            output = stack.enter_context(log.open("wb"))
            argv = [program, *(f"--{flag}" for flag in flags.split())]
            launch = started(argv, env=_GO, cwd=folder, output=output)  # Its data needs no grace.
            processes[log] = await stack.enter_async_context(launch)

        admin, controllers = _write_secrets(folder)
        for name, content in (
            ("audit", _AUDIT_POLICY),
            ("egress", _EGRESS),
            ("scheduler", _SCHEDULER),
        ):
            (folder / f"{name}.json").write_text(json.dumps(content))
        await start(etcd, _etcd_flags(f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"))
        egress = " egress-selector-config-file=egress.json" * for_simulated_nodes
        await start(api_server, _api_server_flags(server, store) + egress)
        url, certificate = f"https://127.0.0.1:{server}", folder / "certs" / "apiserver.crt"
        api = await _when_ready(url, admin, certificate, processes)
        stack.push_async_callback(api.aclose)
        trusted, kubeconfig = certificate.read_text(), folder / "admin.kubeconfig"
        write_kubeconfig(kubeconfig, url, trusted, admin, context="local")
        write_kubeconfig(folder / "controllers.kubeconfig", url, trusted, controllers)
        # That controller empties a namespace by name and seconds late, which would hit the next
        # trial's namespace of the same name.
        names = [*_CONTROLLERS.split(), *["namespace"] * (not for_simulated_nodes)]
        await start(
            controller_manager,
            f"controllers={','.join(f'{name}-controller' for name in names)} secure-port=0 "
            "kubeconfig=controllers.kubeconfig leader-elect=false "
            "kube-api-qps=500 kube-api-burst=500",
        )
        await start(scheduler, "config=scheduler.json secure-port=0")
        reader = await stack.enter_async_context(_client(f"http://127.0.0.1:{store}"))
        yield ControlPlane(kubeconfig, folder / "audit.log", processes, api, reader)


def _client(url: str, trust: ssl.SSLContext | bool = False) -> httpx.AsyncClient:
    limits = httpx.Limits(max_connections=None)  # Each watch holds one.
    return httpx.AsyncClient(
        base_url=url, verify=trust, limits=limits, timeout=PATIENCE, trust_env=False
    )


def _free_ports(count: int) -> set[int]:
    ports: set[int] = set()
    while len(ports) < count:
        ports.add(free_port())
    return ports


def _write_secrets(folder: Path) -> tuple[str, str]:
    """Write what the API server reads. Gives the administrator's and the controllers' tokens."""
    admin, controllers = secrets.token_hex(24), secrets.token_hex(24)
    users = {admin: "nfrspec", controllers: "system:kube-controller-manager"}
    for token in users:
        keep_secret(token)
    lines = (f"{token},{user},{user},system:masters\n" for token, user in users.items())
    (folder / "tokens.csv").write_text("".join(lines))
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    (folder / "accounts.key").write_bytes(pem)
    public = key.public_key().public_bytes(
        forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
    )
    (folder / "accounts.pub").write_bytes(public)
    return admin, controllers


def _etcd_flags(clients: str, peers: str) -> str:
    return (
        f"data-dir=etcd listen-client-urls={clients} advertise-client-urls={clients} "
        f"listen-peer-urls={peers} initial-advertise-peer-urls={peers} "
        f"initial-cluster=default={peers} unsafe-no-fsync "
        "max-txn-ops=1000000 max-request-bytes=1000000000"
    )


def _api_server_flags(port: int, store: int) -> str:
    return (
        f"etcd-servers=http://127.0.0.1:{store} secure-port={port} cert-dir=certs "
        "bind-address=127.0.0.1 advertise-address=127.0.0.1 endpoint-reconciler-type=none "
        "token-auth-file=tokens.csv authorization-mode=RBAC anonymous-auth=false "
        "allow-privileged=true service-cluster-ip-range=10.96.0.0/16 "
        f"service-account-issuer=https://127.0.0.1:{port} service-account-key-file=accounts.pub "
        "service-account-signing-key-file=accounts.key audit-policy-file=audit.json "
        "audit-log-path=audit.log audit-log-mode=blocking audit-log-maxsize=100000 "
        # `Store` reads and writes etcd itself, many keys at a time.
        "storage-media-type=application/json watch-cache=false "
        "disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection"
    )


async def _when_ready(
    url: str, token: str, certificate: Path, processes: dict[Path, Process]
) -> httpx.AsyncClient:
    async for _ in attempts("the API server's certificate", processes):
        with suppress(OSError):
            trust = ssl.create_default_context(cafile=certificate)
            if trust.get_ca_certs():  # The authority's is the last in the file.
                break
    client = _client(url, trust)
    client.headers["Authorization"] = f"Bearer {token}"
    async for _ in attempts("the API server to start", processes):
        with suppress(httpx.TransportError):
            if (await client.get("/readyz")).is_success:
                break
    return client
