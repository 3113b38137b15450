"""One local control plane for all trials, checked before each to be as it was at its start."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import groupby

import httpx

from nfrspec.api import InfraError, Json, Resources
from nfrspec.plugins.kubernetes.control_plane import ControlPlane, running
from nfrspec.plugins.kubernetes.objects import ApiError, Ref, State, dig, essence, is_going
from nfrspec.plugins.kubernetes.remote import Remote, attempts, client_for
from nfrspec.plugins.kubernetes.seeding import DEFINITIONS, furniture, seed

_PAUSES = (0, 0, 0, 0.1, 0.2, 0.5, 1, 2, 4)  # seconds before each round of a reset


class Local(Remote):
    def __init__(self, client: httpx.AsyncClient, plane: ControlPlane) -> None:
        super().__init__(client)
        self._plane = plane
        self._audited = 0  # bytes of the audit log
        self._revision = ""
        self._revisions: Mapping[str, str] = {}
        self._reading = asyncio.Lock()
        self.pristine: State = {}

    async def furnish(self) -> None:
        """Wait until the controllers have done their first work, and remember the result."""
        await self.discover()
        await seed(self, DEFINITIONS, {})
        async for _ in attempts("the controllers to start", self._plane.processes):
            state = await self.stored()
            accounts = (
                Ref("ServiceAccount", r.name, "default") for r in state if r.kind == "Namespace"
            )
            aggregated = dig(state.get(Ref("ClusterRole", "", "admin")), "rules")
            if aggregated and all(account in state for account in accounts):
                break
        self.pristine = state

    async def stored(self, changed: Collection[str] | None = None) -> State:
        """Asking etcd which keys have changed spares most of some sixty requests."""
        async with self._reading:
            revision = await self._plane.revision()
            revisions = (
                self._revisions if revision == self._revision else await self._plane.revisions()
            )
            resources = {_resource(key) for key, _ in revisions.items() ^ self._revisions.items()}
            redefined = resources & {"customresourcedefinitions", "apiservices"}
            state = await super().stored(None if redefined else resources)
            self._revision, self._revisions = revision, revisions
            return state

    def is_ours(self, ref: Ref) -> bool:
        return True

    def unaccounted(self) -> Sequence[str]:
        with self._plane.audit_log.open("rb") as log:
            log.seek(self._audited)
            lines = [line for line in log if line.endswith(b"\n")]
        self._audited += sum(map(len, lines))
        return [
            f"{entry['verb']} {entry['requestURI'].partition('?')[0]}"
            for entry in map(json.loads, lines)
            if entry["auditID"] not in self.sent
        ]

    async def snapshot(self) -> State:
        await self._empty_closed_namespaces()
        return await super().snapshot()

    async def see_off(self, ref: Ref) -> None:
        await self._empty_closed_namespaces()
        await super().see_off(ref)

    async def _empty_closed_namespaces(self) -> None:
        state = await self.stored()
        closed = {r.name for r, obj in state.items() if r.kind == "Namespace" and is_going(obj)}
        await self._erase([ref for ref in state if ref.place in closed])

    async def reset(self) -> bool:
        """Undo all that differs from the pristine state. Whether it is seen to have worked."""
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            if any(process.returncode is not None for process in self._plane.processes.values()):
                break
            state = await self.stored()
            extra = [ref for ref in state if ref not in self.pristine and not _servers_own(ref)]
            spoilt = [
                ref
                for ref, obj in self.pristine.items()
                if not _servers_own(ref) and not _same(obj, state.get(ref))
            ]
            if not extra and not spoilt:
                return True
            await self._erase(extra)
            for ref in sorted(spoilt, key=lambda ref: ref.kind != "Namespace"):
                with suppress(ApiError):
                    await self.apply(self.pristine[ref])
        return False

    async def _erase(self, refs: list[Ref]) -> None:
        """Delete at once, finalizers or not: guards, then owners, their pods, and namespaces."""

        def stage(ref: Ref) -> int:
            late = {"ReplicaSet": 2, "Pod": 3, "CustomResourceDefinition": 4, "Namespace": 4}
            return 0 if ref.kind.startswith(("Validating", "Mutating")) else late.get(ref.kind, 1)

        closing = [self.path(*ref) for ref in refs if ref.kind == "Namespace"]
        await asyncio.gather(*(self._try("DELETE", path) for path in closing))  # admits no more
        for _, batch in groupby(sorted(refs, key=stage), key=stage):
            await asyncio.gather(*map(self._erase_one, batch))

    async def _erase_one(self, ref: Ref) -> None:
        path, at_once = (
            self.path(*ref),
            {"gracePeriodSeconds": 0, "propagationPolicy": "Background"},
        )
        answer = await self._try("DELETE", path, params=at_once)
        if dig(answer, "metadata", "finalizers") and ref.kind != "CustomResourceDefinition":
            headers = {"Content-Type": "application/merge-patch+json"}
            await self._try("PATCH", path, json={"metadata": {"finalizers": None}}, headers=headers)
        if ref.kind == "Namespace" and (namespace := await self.find(ref)):
            await self._try("PUT", f"{path}/finalize", json=namespace | {"spec": {}})

    async def _try(self, method: str, path: str, **request: object) -> Json | None:
        with suppress(ApiError):
            return await self.call(method, path, **request)
        return None


def _resource(key: str) -> str:
    """The resource in a key such as `/registry/pods/shop/web`, which may name a group first."""
    first, second, *_ = [*key.split("/")[2:], ""]
    return second if "." in first or (first, second) == ("services", "endpoints") else first


def _servers_own(ref: Ref) -> bool:
    """What the API server keeps about itself."""
    return (
        ref.kind == "Lease" and ref.namespace == "kube-system" and ref.name.startswith("apiserver-")
    )


def _same(pristine: Json, obj: Json | None) -> bool:
    if obj is None or is_going(obj):
        return False
    return obj is pristine or essence(obj) == essence(pristine)


class Reused:
    def __init__(self, stack: AsyncExitStack, resources: Resources) -> None:
        self._stack, self._resources = stack, resources
        self._cluster: Local | None = None

    @asynccontextmanager
    async def open(self, objects: list[Json]) -> AsyncIterator[Local]:
        cluster = await self.clean()
        cluster.furniture = furniture(cluster.pristine, objects)
        await seed(cluster, objects, cluster.pristine)
        cluster.unaccounted()
        yield cluster

    async def clean(self) -> Local:
        """The cluster in its pristine state. If a reset cannot achieve that, a new one."""
        if self._cluster:
            with suppress(InfraError):
                if await self._cluster.reset():
                    return self._cluster
            self._resources.note("The local control plane could not be reset, and was restarted.")
        self._cluster = None
        await self._stack.aclose()
        # That controller empties a namespace by name and seconds late, which would hit the next
        # trial's namespace of the same name. `Local` does its work.
        plane = await self._stack.enter_async_context(running(without="namespace"))
        client = await self._stack.enter_async_context(client_for(plane.kubeconfig, "local"))
        await (cluster := Local(client, plane)).furnish()
        self._cluster = cluster
        return cluster


@asynccontextmanager
async def reused(resources: Resources) -> AsyncIterator[Reused]:
    async with AsyncExitStack() as stack:
        local = Reused(stack, resources)
        version = await (await local.clean()).call("GET", "/version")
        resources.engine("Kubernetes", version["gitVersion"])
        yield local
