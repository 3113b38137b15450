"""Starts etcd, kube-apiserver and kube-controller-manager on loopback, and always stops them."""

import base64
import json
import secrets
import ssl
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from nfrspec.api import InfraError, keep_secret
from nfrspec.plugins.kubernetes import CONTROL_PLANE
from nfrspec.plugins.kubernetes.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.remote import PATIENCE, attempts, required
from nfrspec.plugins.processes import Process, free_port, started

_CONTROLLERS = (
    *("deployment", "replicaset", "serviceaccount", "namespace", "garbage-collector"),
    *("clusterrole-aggregation", "validatingadmissionpolicy-status"),
    *("persistentvolume-protection", "persistentvolumeclaim-protection"),
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-controller-manager"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


@dataclass(frozen=True)
class ControlPlane:
    kubeconfig: Path  # an administrator's, with the context `local`
    audit_log: Path  # every write but the control plane's own
    processes: dict[Path, Process]  # by their logs
    etcd: httpx.AsyncClient

    async def revision(self) -> str:
        """A number that any write to etcd raises."""
        return str((await self._keys(b"/", b""))["header"]["revision"])

    async def revisions(self) -> Mapping[str, str]:
        """The revision at which each key in etcd last changed."""
        found = (await self._keys(b"/registry/", b"/registry0"))["kvs"]
        return {base64.b64decode(entry["key"]).decode(): entry["mod_revision"] for entry in found}

    async def _keys(self, start: bytes, end: bytes) -> Any:
        key, range_end = (base64.b64encode(bound).decode() for bound in (start, end))
        try:
            query = {"key": key, "range_end": range_end, "keys_only": True}
            return (await self.etcd.post("/v3/kv/range", json=query)).raise_for_status().json()
        except httpx.HTTPError as error:
            raise InfraError(f"etcd does not answer: {error!r}") from error


@asynccontextmanager
async def running(without: str = "") -> AsyncIterator[ControlPlane]:
    """`without` names a controller to leave out."""
    etcd, api_server, controller_manager = map(required, CONTROL_PLANE)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nfrspec-cluster-")))
        store, peer, server = _free_ports(3)
        reader = httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{store}", timeout=PATIENCE, trust_env=False
        )
        await stack.enter_async_context(reader)
        plane = ControlPlane(folder / "admin.kubeconfig", folder / "audit.log", {}, reader)

        async def start(program: str, flags: str) -> None:
            log = folder / f"{Path(program).name}.log"
            output = stack.enter_context(log.open("wb"))
            argv = [program, *(f"--{flag}" for flag in flags.split())]
            launch = started(argv, cwd=folder, output=output)  # Its data is not worth a grace.
            plane.processes[log] = await stack.enter_async_context(launch)

        admin, controllers = _write_secrets(folder)
        await start(etcd, _etcd_flags(f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"))
        await start(api_server, _api_server_flags(server, store))
        url = f"https://127.0.0.1:{server}"
        certificate = await _when_ready(url, admin, folder / "certs" / "apiserver.crt", plane)
        write_kubeconfig(plane.kubeconfig, url, certificate, admin, context="local")
        write_kubeconfig(folder / "controllers.kubeconfig", url, certificate, controllers)
        names = ",".join(f"{name}-controller" for name in _CONTROLLERS if name != without)
        await start(
            controller_manager,
            f"kubeconfig=controllers.kubeconfig controllers={names} secure-port=0 "
            "leader-elect=false kube-api-qps=500 kube-api-burst=500",
        )
        yield plane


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
    (folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
    return admin, controllers


def _etcd_flags(clients: str, peers: str) -> str:
    return (
        f"data-dir=etcd listen-client-urls={clients} advertise-client-urls={clients} "
        f"listen-peer-urls={peers} initial-advertise-peer-urls={peers} "
        f"initial-cluster=default={peers} unsafe-no-fsync"
    )


def _api_server_flags(port: int, store: int) -> str:
    return (
        f"etcd-servers=http://127.0.0.1:{store} secure-port={port} cert-dir=certs "
        "bind-address=127.0.0.1 advertise-address=127.0.0.1 endpoint-reconciler-type=none "
        "token-auth-file=tokens.csv authorization-mode=RBAC anonymous-auth=false "
        "allow-privileged=true service-cluster-ip-range=10.96.0.0/16 "
        f"service-account-issuer=https://127.0.0.1:{port} service-account-key-file=accounts.pub "
        "service-account-signing-key-file=accounts.key audit-policy-file=audit-policy.json "
        "audit-log-path=audit.log audit-log-mode=blocking audit-log-maxsize=100000"
    )


async def _when_ready(url: str, token: str, certificate: Path, plane: ControlPlane) -> str:
    async for _ in attempts("the API server to start", plane.processes):
        with suppress(OSError, httpx.TransportError):
            trust = ssl.create_default_context(cafile=certificate)
            async with httpx.AsyncClient(verify=trust, trust_env=False) as client:
                headers = {"Authorization": f"Bearer {token}"}
                if (await client.get(f"{url}/readyz", headers=headers)).is_success:
                    break
    return certificate.read_text()
