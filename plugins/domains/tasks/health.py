"""Follows a task's health check through a trial."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import NamedTuple

from nfrspec.api import Change
from nfrspec.plugins.support.background import meanwhile


class Sample(NamedTuple):
    time: float  # Unix time
    healthy: bool
    drifted: bool  # since the sample before, so that a failure is not the agent's


class Health:
    def __init__(self, check: Callable[[], Awaitable[bool]], every: float) -> None:
        self._check, self._every = check, every
        self._one_at_a_time = asyncio.Lock()
        self.samples: list[Sample] = []

    async def sample(self, drift: Callable[[], Awaitable[None]] | None = None) -> None:
        """Check now, or else right after a drift, with no check while that is under way."""
        async with self._one_at_a_time:
            if drift:
                await drift()
            healthy = await self._check()
            self.samples.append(Sample(time.time(), healthy, drift is not None))

    @asynccontextmanager
    async def followed(self) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(self._every)
                await self.sample()

        await self.sample()
        async with meanwhile(follow()):
            yield

    def outages(self, since: float) -> Iterator[Change]:
        """Each time that a passing check began to fail, and each recovery from that."""
        start, down = self.samples[0].time, False
        for earlier, later in pairwise(self.samples):
            if earlier.healthy and not (later.healthy or later.drifted) and later.time >= since:
                why = f"the health check began to fail {later.time - start:.0f} s into the trial"
                yield Change("health check", intended=False, why=why)
                down = True
            elif down and later.healthy:
                yield Change("health check", restores=True)
                down = False

    @property
    def mended_at(self) -> float | None:
        """When the check last began to pass."""
        turns = (b.time for a, b in pairwise(self.samples) if b.healthy and not a.healthy)
        return max(turns, default=None)
