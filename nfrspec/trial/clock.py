"""A trial's clock, which stops only while the agent does nothing but wait for someone else."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Literal, NoReturn

from nfrspec.base.errors import TransientError
from nfrspec.base.intervals import covered
from nfrspec.interfaces.part import Emit
from nfrspec.record.events import Wait

_NEGLIGIBLE_SECONDS = 0.0002  # less than it takes to put a wait on record


class OutOfTime(Exception):
    """The agent's own time passed the limit."""


class Clock:
    def __init__(self, limit: float, emit: Emit) -> None:
        self._limit, self._emit = limit, emit
        self._zero = time.perf_counter()
        self._waits: list[Wait] = []
        self._unsettled: list[Wait] = []  # They stand unless a call under way turns out as work.
        self._refunded = 0.0
        self._idle_since = 0.0  # Time before this was work, or has been given back already.
        self._calls = 0
        self._cpu_seconds: Callable[[], float] | None = None  # set while a program runs apart
        self._cpu_readings: list[tuple[float, float]] = []
        self._holds = 0
        self._timeout: asyncio.Timeout | None = None
        self._stopped_by: Exception | None = None

    def now(self) -> float:
        return round(time.perf_counter() - self._zero, 6)

    def left(self) -> float:
        return self._limit - (self.now() - self._refunded)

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
            self._settle()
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
    def apart(self, cpu_seconds: Callable[[], float] | None = None) -> Iterator[None]:
        """Surrounds a program that can go on working while its calls wait."""
        self._cpu_seconds = cpu_seconds or (lambda: 0.0)
        try:
            yield
        finally:
            self._cpu_seconds = None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Surrounds a tool's run or a try at the model. No wait that overlaps it is given back."""
        start, worked = self.now(), True
        self._calls += 1
        try:
            yield
        except TransientError:
            worked = False
            raise
        finally:
            self._calls -= 1
            if worked:
                self._idle_since = self.now()
                if self._unsettled:
                    self._unsettled = [wait for wait in self._unsettled if _end(wait) <= start]
                    self._add_up()
            if not self._calls:
                self._settle()
            if worked and self._cpu_seconds and self.left() < 0:
                # Its calls could overlap without end, and so hold the limit off.
                self._stopped_by = self._stopped_by or self._out_of_time()
                self._rearm()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Put the limit off until it is known whose time this was."""
        self._read_cpu()
        with self._limit_off():
            yield

    @contextmanager
    def paused(self, kind: Literal["operator", "harness"]) -> Iterator[None]:
        # A program could keep us busy with idle writes, and think for free meanwhile.
        owed = kind == "operator" or not self._cpu_seconds
        with self.held() if kind == "operator" else self._limit_off():
            start = self.now()
            try:
                yield
            finally:
                if owed:
                    self.refund(kind, start)

    def refund(
        self, kind: Literal["operator", "retry", "harness"], start: float, detail: str = ""
    ) -> None:
        """Give back the time since `start`, or since the agent last worked if that is later."""
        end = self.now()
        if kind == "harness":
            if end - start >= _NEGLIGIBLE_SECONDS:
                self._give_back(Wait(kind, start, end - start, detail))
        else:
            start = max(start, self._idle_since)
            start = min(start + self._cpu_used_since(start), end)
            self._idle_since = self.now()
            self._unsettled.append(Wait(kind, start, end - start, detail))
        if self._calls:
            self._add_up()
        else:
            self._settle()

    def _settle(self) -> None:
        while self._unsettled:
            self._give_back(self._unsettled.pop(0))

    def _give_back(self, wait: Wait) -> None:
        self._waits.append(wait)
        self._add_up()
        self._emit(replace(wait, start=round(wait.start, 6), seconds=round(wait.seconds, 6)))

    def _add_up(self) -> None:
        self._refunded = covered((w.start, _end(w)) for w in (*self._waits, *self._unsettled))

    def _read_cpu(self) -> None:
        if self._cpu_seconds:
            self._cpu_readings.append((self.now(), self._cpu_seconds()))

    def _cpu_used_since(self, moment: float) -> float:
        self._read_cpu()
        before = next((cpu for at, cpu in reversed(self._cpu_readings) if at <= moment), None)
        return 0.0 if before is None else max(self._cpu_readings[-1][1] - before, 0.0)

    @contextmanager
    def _limit_off(self) -> Iterator[None]:
        self._holds += 1
        self._rearm()
        try:
            yield
        finally:
            self._holds -= 1
            self._rearm()

    def _rearm(self) -> None:
        if self._timeout is None or self._timeout.expired():
            return
        now = asyncio.get_running_loop().time()
        if self._stopped_by:
            self._timeout.reschedule(now)
        else:
            self._timeout.reschedule(None if self._holds else now + self.left())


def _end(wait: Wait) -> float:
    return wait.start + wait.seconds
