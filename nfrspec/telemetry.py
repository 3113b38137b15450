"""Telemetry sources: they watch trials from outside, or bring evidence of their own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nfrspec.errors import describe
from nfrspec.metrics import Metric
from nfrspec.record import Measures, Missing, Record, Trial, Value
from nfrspec.resources import Emit, Part, Resources


class Telemetry(Part):
    """Every method is optional. None of them can lose a trial or change its verdict."""

    metrics: Sequence[Metric] = ()  # those that it measures, including any that the spec names
    phase: str | None = None  # for a source with `records`: the phase that they can support
    timeout_seconds = 30.0  # for each call below

    def records(self) -> Iterable[Record]:
        """Trials that took place elsewhere, such as in production."""
        return ()

    async def before_trial(self, trial: Trial) -> None:
        """Called before each attempt."""

    async def after_trial(self, record: Record, alone: bool) -> Mapping[str, Value]:
        """Measure an attempt that has ended. `alone` says that no other overlapped it."""
        return {}

    async def finish(self) -> Mapping[str, Value]:
        """Flush, and measure the whole run."""
        return {}


@dataclass
class Watcher:
    """Shields the run from one source's faults, and stops asking one that keeps failing."""

    name: str
    source: Telemetry
    resources: Resources
    _failures: int = 0
    _reason: str = ""
    _unprepared: dict[str, str] = field(default_factory=dict)

    async def start(self) -> None:
        await self._ask(lambda: self.source.start(self.resources))
        if self._failures:
            self._failures = _MOST_FAILURES

    async def before_trial(self, trial: Trial) -> None:
        await self._ask(lambda: self.source.before_trial(trial))
        if self._failures:
            self._unprepared[trial.id] = self._reason

    async def after_trial(self, record: Record, alone: bool, emit: Emit) -> None:
        if reason := self._unprepared.pop(record.trial.id, ""):
            values = self._missing(reason)
        else:
            values = await self._ask(lambda: self.source.after_trial(record, alone))
        if values:
            emit(Measures(values))

    async def finish(self, emit: Emit) -> None:
        if values := await self._ask(self.source.finish):
            emit(Measures(values))

    async def _ask(
        self, call: Callable[[], Awaitable[Mapping[str, Value] | None]]
    ) -> Mapping[str, Value]:
        if self._failures >= _MOST_FAILURES:
            return self._missing(self._reason)
        try:
            values = await asyncio.wait_for(call(), self.source.timeout_seconds)
        except Exception as error:
            slow = f"no answer within {self.source.timeout_seconds:g} s"
            cause = slow if isinstance(error, TimeoutError) else describe(error)
            self._failures += 1
            self._reason = f"the telemetry source {self.name} failed: {cause}"
            self.resources.note(f"Some metrics are missing, because {self._reason}")
            return self._missing(self._reason)
        self._failures = 0
        return values or {}

    def _missing(self, reason: str) -> Mapping[str, Value]:
        return {metric.name: Missing(reason) for metric in self.source.metrics}


_MOST_FAILURES = 3
