"""Keeps the simulated kubelets at work on a local control plane."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

from nfrspec.api import InfraError, Json, describe
from nfrspec.plugins.kubernetes.clusters.store import Store
from nfrspec.plugins.kubernetes.model.objects import ApiError, State, is_derived, ref_of
from nfrspec.plugins.kubernetes.node import kubelet, settling
from nfrspec.plugins.kubernetes.node.applications import Applications
from nfrspec.plugins.support.background import meanwhile
from nfrspec.plugins.support.polling import polls

# All in seconds.
QUIET = 0.15  # without a write, after which the controllers are taken to have none in hand
_STUCK = 3  # the same, when the objects say that something remains to be done
_LONGEST_SETTLING = 30
_TICK = 1  # between looks at a cluster in which nothing happens
_BURST = 0.03  # within which writes are seen to together


class Plane(Protocol):
    store: Store

    async def stored(self) -> State: ...

    async def put(self, objects: Iterable[Json]) -> None: ...

    async def call(self, method: str, path: str, **request: Any) -> Json: ...

    def path(self, kind: str, namespace: str = "", name: str = "") -> str: ...


class Nodes:
    def __init__(self, plane: Plane, applications: Applications) -> None:
        self._plane, self.applications = plane, applications
        self._tending = asyncio.Lock()
        self._decided: State = {}  # what people had decided when the kubelets last looked
        self._fault: Exception | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with meanwhile(self._keep_tending()):
            yield

    def check(self) -> None:
        """A trial whose nodes have stopped working must not count against the agent."""
        if self._fault:
            raise InfraError(f"the simulated nodes broke: {describe(self._fault)}") from self._fault

    async def settle(self) -> None:
        store = self._plane.store
        async for _ in polls(_LONGEST_SETTLING, longest_pause=_BURST):
            await store.catch_up()
            revision = store.revision
            patience = QUIET if settling.is_settled(await self.tend()) else _STUCK
            if await store.rests(revision, patience):
                return

    async def _keep_tending(self) -> None:
        try:
            while True:
                revision = self._plane.store.revision
                await self.tend()
                if await self._plane.store.changed(revision, _TICK):
                    await asyncio.sleep(_BURST)
        except Exception as error:
            self._fault = error

    async def tend(self) -> State:
        """Do what the kubelets are due to do. Gives the state that they found."""
        async with self._tending:
            state = await self._plane.stored()
            due = kubelet.reports(state, self.applications, time.time())
            await self._plane.put([*due, *self._worth_a_retry(state)])
            await asyncio.gather(*(self._confirm_end(state[ref]) for ref in kubelet.stopped(state)))
            return state

    def _worth_a_retry(self, state: State) -> list[Json]:
        """A ReplicaSet that a quota refused waits ever longer. A write makes it try again now."""
        decided = {r: o for r, o in state.items() if r.kind != "Deployment" and not is_derived(o)}
        changed, self._decided = decided != self._decided, decided
        return settling.refused(state) if changed else []

    async def _confirm_end(self, pod: Json) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        with suppress(ApiError):  # It has gone meanwhile, or a policy keeps it.
            await self._plane.call("DELETE", self._plane.path(*ref_of(pod)), json=options)
