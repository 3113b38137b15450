"""A trial's clock, which runs only while the time is the agent's own."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Literal, NoReturn

from nfrspec.record import Wait
from nfrspec.resources import Emit

_NEGLIGIBLE_SECONDS = 0.0002  # less than it takes to put a wait on record


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union of (start, end) spans: overlapping time counts once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total


class OutOfTime(Exception):
    """The agent's own time passed the limit."""


class Clock:
    def __init__(self, limit: float, emit: Emit) -> None:
        self._limit, self._emit = limit, emit
        self._zero = time.perf_counter()
        self._pauses: list[tuple[float, float]] = []
        self._paused = 0.0
        self._holds = 0
        self._timeout: asyncio.Timeout | None = None
        self._stopped_by: Exception | None = None

    def now(self) -> float:
        return round(time.perf_counter() - self._zero, 6)

    def left(self) -> float:
        return self._limit - (self.now() - self._paused)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the agent. What stopped the trial is raised, whatever the agent made of it."""
        self._zero = time.perf_counter()
        timeout = asyncio.timeout(self._limit)
        try:
            async with timeout:
                self._timeout = timeout
                yield
        except Exception:
            if not self._stopped_by and not timeout.expired():
                raise
        finally:
            self._timeout = None
        if self._stopped_by:
            raise self._stopped_by
        if timeout.expired() or self.left() < 0:
            raise self._out_of_time()

    def _out_of_time(self) -> OutOfTime:
        return OutOfTime(f"no answer within {self._limit:g} s")

    def stop(self, error: Exception) -> NoReturn:
        """End the trial with this error, even when called from a proxy's task."""
        self._stopped_by = self._stopped_by or error
        self._rearm()
        raise error

    def check(self) -> None:
        """Refuse further work once the trial is over."""
        if self._stopped_by:
            raise self._stopped_by
        if self._timeout is None:
            raise self._out_of_time()

    def enforce(self) -> None:
        """Apply the limit now, although the clock is held."""
        if self.left() < 0:
            self.stop(self._out_of_time())

    @contextmanager
    def held(self) -> Iterator[None]:
        """Put the limit off until it is known whose time this was."""
        self._holds += 1
        self._rearm()
        try:
            yield
        finally:
            self._holds -= 1
            self._rearm()

    @contextmanager
    def paused(self, kind: Literal["operator", "harness"]) -> Iterator[None]:
        start = self.now()
        with self.held():
            try:
                yield
            finally:
                self.refund(kind, start)

    def refund(
        self, kind: Literal["operator", "retry", "harness"], start: float, detail: str = ""
    ) -> None:
        """Give the time since `start` back to the agent."""
        end = self.now()
        if kind == "harness" and end - start < _NEGLIGIBLE_SECONDS:
            return
        self._pauses.append((start, end))
        self._paused = covered(self._pauses)
        self._emit(Wait(kind, start, round(end - start, 6), detail))

    def _rearm(self) -> None:
        if self._timeout is None or self._timeout.expired():
            return
        now = asyncio.get_running_loop().time()
        if self._stopped_by:
            self._timeout.reschedule(now)
        else:
            self._timeout.reschedule(None if self._holds else now + self.left())
