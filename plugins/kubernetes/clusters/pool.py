"""The local control planes of a run: one for each trial under way, as far as memory allows."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from nfrspec.api import InfraError, Json, Resources
from nfrspec.plugins.kubernetes import CONTROL_PLANE
from nfrspec.plugins.kubernetes.clusters.control_plane import running
from nfrspec.plugins.kubernetes.clusters.local import Local
from nfrspec.plugins.kubernetes.clusters.remote import required
from nfrspec.plugins.kubernetes.clusters.store import followed
from nfrspec.plugins.kubernetes.node.applications import Applications

BYTES_EACH = 2**30  # half for a control plane; the rest for a Prometheus, the agent and growth
_CGROUPS = (  # the files that hold a container's limit and its use, in version 2 and in version 1
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


class _Berth:
    """The place of one control plane, which is started when it is first needed."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self.stack = resources, AsyncExitStack()
        self._cluster: Local | None = None

    async def clean(self) -> Local:
        """The cluster in its pristine state. If a reset cannot achieve that, a new one."""
        if self._cluster:
            with suppress(InfraError):
                if await self._cluster.reset():
                    return self._cluster
            self._resources.note("A local control plane could not be reset, and was restarted.")
        self._cluster = None
        await self.stack.aclose()
        plane = await self.stack.enter_async_context(running(for_simulated_nodes=True))
        cluster = Local(plane, await self.stack.enter_async_context(followed(plane.etcd)))
        await cluster.furnish()
        self._resources.engine("Kubernetes", cluster.version)
        self._cluster = cluster
        return cluster


class Pool:
    def __init__(self, berths: Iterable[_Berth]) -> None:
        self._free = asyncio.LifoQueue[_Berth]()  # so that one that runs already is taken first
        for berth in berths:
            self._free.put_nowait(berth)

    @asynccontextmanager
    async def open(
        self, objects: list[Json], applications: Applications | None = None
    ) -> AsyncIterator[Local]:
        berth = await self._free.get()
        try:
            cluster = await berth.clean()
            async with cluster.holding(objects, applications or Applications()):
                yield cluster
        finally:
            self._free.put_nowait(berth)


@asynccontextmanager
async def pooled(resources: Resources) -> AsyncIterator[Pool]:
    for program in CONTROL_PLANE:
        required(program)
    size = min(resources.concurrency, max(free_memory() // BYTES_EACH, 1))
    if size < resources.concurrency:
        resources.note(f"Memory allows only {size} of the trials on `cluster: local` at a time.")
    async with AsyncExitStack() as stack:
        berths = [_Berth(resources) for _ in range(size)]
        for berth in berths:
            stack.push_async_exit(berth.stack)
        yield Pool(berths)


def free_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less in a container. Where Linux does not tell, half of all."""
    try:
        (kilobytes,) = re.findall(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text())
        amounts = [int(kilobytes) * 1024]
    except (OSError, ValueError):
        amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2]
    for names in _CGROUPS:
        with suppress(OSError, ValueError):  # Without a limit, it says `max`.
            limit, used = (int((root / "sys/fs/cgroup" / name).read_text()) for name in names)
            amounts.append(limit - used)
    return min(amounts)
