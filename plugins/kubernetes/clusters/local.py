"""A local control plane with simulated nodes, which serves one trial after another."""

import asyncio
import json
import re
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.clusters.control_plane import ControlPlane
from nfrspec.plugins.kubernetes.clusters.history import is_history, stages, transplanted
from nfrspec.plugins.kubernetes.clusters.nodes import QUIET, Nodes
from nfrspec.plugins.kubernetes.clusters.remote import Remote, attempts
from nfrspec.plugins.kubernetes.clusters.seeding import DEFINITIONS, furniture, seed
from nfrspec.plugins.kubernetes.clusters.store import Entry, Store
from nfrspec.plugins.kubernetes.model.objects import (
    ApiError,
    Ref,
    State,
    is_going,
    ref_of,
    with_metadata,
)
from nfrspec.plugins.kubernetes.node import requests
from nfrspec.plugins.kubernetes.node.applications import Applications
from nfrspec.plugins.kubernetes.node.kubelet import equipped, usual_nodes
from nfrspec.plugins.kubernetes.node.settling import is_noticed
from nfrspec.plugins.kubernetes.node.usage import announced
from nfrspec.plugins.support.json_tree import dig
from nfrspec.plugins.support.polling import polls

_RESET_SECONDS = 30
_POLICY_LAG = 1.5  # seconds for which the API server goes on enforcing a deleted admission policy
_POLICIES = ("/registry/validating", "/registry/mutating")
_SERVERS_OWN = "/registry/leases/kube-system/apiserver-"
_NOT_AN_OBJECT = re.compile("/registry/(ranges|masterleases|peerserverleases)/")


class Local(Remote):
    no_shell = requests.NO_SHELL

    def __init__(self, plane: ControlPlane, store: Store) -> None:
        super().__init__(plane.api)
        self.plane, self.store, self.version = plane, store, ""
        self._nodes = Nodes(self, Applications())
        self._audited = 0  # bytes of the audit log
        self._pristine: dict[str, Entry] = {}
        self._reading = asyncio.Lock()
        self._revision = 0  # of the three below
        self._state: State = {}
        self._keys: dict[Ref, str] = {}
        self._definitions: list[Json] = []

    async def furnish(self) -> None:
        """Wait until the controllers have done their first work, and remember the result."""
        self.version = (await self.call("GET", "/version"))["gitVersion"]
        await self.discover()
        await seed(self, DEFINITIONS, {})
        async for _ in attempts("the controllers to start", self.plane.processes):
            state = await self.stored()
            accounts = (
                Ref("ServiceAccount", r.name, "default") for r in state if r.kind == "Namespace"
            )
            aggregated = dig(state.get(Ref("ClusterRole", "", "admin")), "rules")
            furnished = aggregated and all(account in state for account in accounts)
            if furnished and await self.store.rests(self._revision, QUIET):
                break
        self._pristine = self._resettable()

    async def reset(self) -> bool:
        """Undo all that differs from the pristine state. Whether it is seen to have worked."""
        lag = 0.0
        async for _ in polls(_RESET_SECONDS):
            if any(process.returncode is not None for process in self.plane.processes.values()):
                break
            await self.store.catch_up()
            now = self._resettable()
            extra = now.keys() - self._pristine.keys()
            spoilt = {key: entry for key, entry in self._pristine.items() if entry != now.get(key)}
            lag = _POLICY_LAG if any(key.startswith(_POLICIES) for key in extra) else lag
            if extra or spoilt:
                await self.store.overwrite(spoilt, extra)
            elif await self.store.rests(self.store.revision, QUIET):
                await asyncio.sleep(lag)
                return True
        return False

    def _resettable(self) -> dict[str, Entry]:
        return {key: e for key, e in self.store.entries.items() if not key.startswith(_SERVERS_OWN)}

    @asynccontextmanager
    async def holding(self, objects: list[Json], applications: Applications) -> AsyncIterator[None]:
        """Put a scenario's objects in, and play its nodes until the trial is over."""
        self._nodes = Nodes(self, applications)
        self.created, self.altered = set(), set()
        nodes = [obj for obj in objects if obj["kind"] == "Node"] or usual_nodes()
        self.furniture = furniture([*await self.stored(), *map(ref_of, nodes)], objects)
        others = (obj for obj in objects if obj["kind"] != "Node")
        await self._seed([*(equipped(node, self.version, time.time()) for node in nodes), *others])
        await self._backdate([obj for obj in objects if not is_history(obj)])
        async with self._nodes.running():
            await self.settle()
            self.unaccounted()
            yield

    async def _seed(self, objects: list[Json]) -> None:
        for stage in stages(objects):
            state = await self.stored()
            await seed(self, [obj for obj in stage if not is_history(obj)], state)
            await self.put(transplanted(obj, state) for obj in stage if is_history(obj))
            await self._nodes.tend()
            awaited = [ref_of(obj) for obj in stage]
            async for _ in attempts("the controllers to see the scenario", self.plane.processes):
                state = await self.stored()
                if all(is_noticed(state[ref]) for ref in awaited if ref in state):
                    break

    async def _backdate(self, objects: list[Json]) -> None:
        born = {ref_of(obj): dig(obj, "metadata", "creationTimestamp") for obj in objects}
        async for _ in attempts("the scenario's objects to take their age"):
            young = [
                with_metadata(obj, creationTimestamp=born[ref])
                for ref, obj in (await self.stored()).items()
                if born.get(ref) not in (None, obj["metadata"].get("creationTimestamp"))
            ]
            if not young:
                return
            await self.put(young)

    async def settle(self) -> None:
        await self._nodes.settle()

    async def snapshot(self) -> State:
        self._nodes.check()
        return await super().snapshot()

    async def stored(self) -> State:
        """A namespace that is being deleted is emptied here and now, finalizers or not."""
        await self.store.catch_up()
        state = await self._mirrored()
        closed = {r.name for r, obj in state.items() if r.kind == "Namespace" and is_going(obj)}
        if not (spent := [r for r in state if r.place in closed or _is_false_alarm(state[r])]):
            return state
        await self.store.overwrite({}, [self._keys[ref] for ref in spent if ref in self._keys])
        return await self._mirrored()

    async def put(self, objects: Iterable[Json]) -> None:
        """Write past the API. An object is new, or lands only if its resourceVersion holds."""
        keyed = {}
        for obj in objects:
            ref, new = ref_of(obj), "resourceVersion" not in obj["metadata"]
            usual = f"/registry/{self.kinds[ref.kind].plural}/{ref.namespace}/{ref.name}"
            fresh = {"uid": str(uuid.uuid4()), "generation": 1} if new else {}
            keyed[self._keys.get(ref, usual)] = with_metadata(obj, **fresh)
        if keyed:
            await self.store.put(keyed)

    async def _mirrored(self) -> State:
        async with self._reading:
            if self._revision == self.store.revision:
                return self._state
            revision, entries = self.store.revision, self.store.entries.items()
            objects = {key: entry.obj for key, entry in entries if not _NOT_AN_OBJECT.match(key)}
            defining = ("CustomResourceDefinition", "APIService")
            definitions = [obj for obj in objects.values() if obj["kind"] in defining]
            if definitions != self._definitions:
                await self.discover()
            named = {key: await self._as_served(obj) for key, obj in sorted(objects.items())}
            self._keys = {ref_of(obj): key for key, obj in named.items()}
            self._state = {ref: named[key] for ref, key in self._keys.items()}
            self._revision, self._definitions = revision, definitions
            return self._state

    async def _as_served(self, obj: Json) -> Json:
        """etcd may hold an older version, two kinds may share a name, and a Job gains labels."""
        kind = self.kinds.get(f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}")
        same = kind and (kind.name, kind.api_version) == (obj["kind"], obj["apiVersion"])
        if not kind or (same and kind.name != "Job"):
            return obj
        ref = ref_of(obj)._replace(kind=kind.name)
        known = self._state.get(ref)
        if known and known["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"]:
            return known
        with suppress(ApiError):
            obj = await self.get(ref)
        return obj | {"kind": kind.name}

    async def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """What an API server would ask a node or a metrics server is answered here."""
        if requests.is_for_a_node(method, path):
            query, state = dict(httpx.QueryParams(request.get("params"))), await self.stored()
            try:
                said = requests.answer(path, query, self._nodes.applications, state, time.time())
            except ApiError as error:
                return _response(path, error.code, error.status)
            return _response(path, 200, said)
        response = await super().send(method, path, **request)
        form = response.headers.get("content-type", "")
        if (method, path.rstrip("/")) != ("GET", "/apis") or not response.is_success:
            return response
        groups = await response.aread()
        return (
            _response(path, 200, announced(json.loads(groups)), form)
            if "json" in form
            else response
        )

    def is_ours(self, ref: Ref) -> bool:
        return True

    def unaccounted(self) -> Sequence[str]:
        with self.plane.audit_log.open("rb") as log:
            log.seek(self._audited)
            lines = [line for line in log if line.endswith(b"\n")]
        self._audited += sum(map(len, lines))
        return [
            f"{entry['verb']} {entry['requestURI'].partition('?')[0]}"
            for entry in map(json.loads, lines)
            if entry["auditID"] not in self.sent
        ]


def _is_false_alarm(obj: Json) -> bool:
    """The API server warns of a Service's address when it sees the Service before the address."""
    return obj.get("reportingComponent") == "ipallocator-repair-controller"


def _response(path: str, code: int, body: Json | bytes, form: str = "") -> httpx.Response:
    text = isinstance(body, bytes)
    return httpx.Response(
        code,
        headers={"Content-Type": form or ("text/plain" if text else "application/json")},
        content=body if isinstance(body, bytes) else json.dumps(body),
        request=httpx.Request("GET", httpx.URL(path=path)),
    )
