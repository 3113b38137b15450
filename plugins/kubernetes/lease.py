"""The lock on a user's cluster. It is a Lease there, so that it holds across machines."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from nfrspec.api import InfraError, InputError, Json
from nfrspec.plugins.kubernetes.objects import ApiError, Ref, dig
from nfrspec.plugins.kubernetes.remote import Remote, attempts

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

    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        await asyncio.wait([renewing])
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
    if spec.get("holderIdentity") != holder and age.total_seconds() < SECONDS:
        host = dig(old, "metadata", "annotations", "host") or "another machine"
        raise InputError(
            f"another run of nfrspec, on {host}, holds this cluster ({LOCK}); "
            f"if that run was killed, its lock lapses within {SECONDS} s"
        )
    metadata = {"name": LOCK.name, "annotations": {"host": socket.gethostname()}}
    renewed = {"renewTime": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}", "leaseDurationSeconds": SECONDS}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata | {"resourceVersion": dig(old, "metadata", "resourceVersion")},
        "spec": renewed | {"holderIdentity": holder},
    }
    path = cluster.path(*LOCK) if old else cluster.path(LOCK.kind, LOCK.namespace)
    await cluster.call("PUT" if old else "POST", path, json=lease)
