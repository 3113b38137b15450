"""The lock on a user's cluster. It is a Lease there, so that it holds across machines."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from nfrspec.api import InfraError, InputError, Json
from nfrspec.plugins.kubernetes.clusters.remote import Remote, attempts
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref
from nfrspec.plugins.support.background import meanwhile
from nfrspec.plugins.support.json_tree import dig

LOCK = Ref("Lease", "default", "nfrspec")
SECONDS = 60  # after which the lock of a run that was killed lapses


@asynccontextmanager
async def locked(cluster: Remote) -> AsyncIterator[None]:
    holder = secrets.token_hex(8)
    await _claim(cluster, holder)
    cluster.locked_out = ""

    async def renew() -> None:
        while True:
            await asyncio.sleep(SECONDS / 6)
            try:
                await _claim(cluster, holder)
            except InputError as error:
                cluster.locked_out = str(error)
                return
            except InfraError:
                continue

    try:
        async with meanwhile(renew()):
            yield
    finally:
        with suppress(ApiError, InfraError):  # Then it lapses.
            if dig(await cluster.get(LOCK), "spec", "holderIdentity") == holder:
                await cluster.delete(LOCK)


async def _claim(cluster: Remote, holder: str) -> None:
    async for _ in attempts("the lock on the cluster"):
        try:
            await _write(cluster, holder, await cluster.find(LOCK))
            return
        except ApiError as error:
            if error.code != 409:  # 409: another wrote first, so look again.
                raise InfraError(f"cannot lock the cluster with {LOCK}: {error}") from error


async def _write(cluster: Remote, holder: str, old: Json | None) -> None:
    now, spec = datetime.now(UTC), dig(old, "spec") or {}
    age = now - datetime.fromisoformat(spec.get("renewTime", "2000-01-01T00:00:00Z"))
    notes = dig(old, "metadata", "annotations") or {}
    held = age.total_seconds() < SECONDS and not _is_dead(notes.get("process", ""))
    if spec.get("holderIdentity") != holder and held:
        host = notes.get("host") or "another machine"
        raise InputError(
            f"another run of nfrspec, on {host}, holds this cluster ({LOCK}); "
            f"if that run was killed, its lock lapses within {SECONDS} s"
        )
    ours = {"host": socket.gethostname(), "process": f"{_whereabouts()} {os.getpid()}"}
    metadata = {"name": LOCK.name, "annotations": ours}
    renewed = {"renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}", "leaseDurationSeconds": SECONDS}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata | {"resourceVersion": dig(old, "metadata", "resourceVersion")},
        "spec": renewed | {"holderIdentity": holder},
    }
    path = cluster.path(*LOCK) if old else cluster.path(LOCK.kind, LOCK.namespace)
    await cluster.call("PUT" if old else "POST", path, json=lease)


def _whereabouts() -> str:
    """Where a process id means what it does here. A host's name may be a container's too."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return ""


def _is_dead(process: str) -> bool:
    place, _, number = process.rpartition(" ")
    if place and place == _whereabouts() and number.isdecimal():
        with suppress(PermissionError, OverflowError):
            try:
                os.kill(int(number), 0)
            except ProcessLookupError:
                return True
    return False
