"""Calls a telemetry source during a run, and shields the run from its faults."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nfrspec.base.errors import describe
from nfrspec.base.secrets import excerpt
from nfrspec.interfaces.metric import Metric
from nfrspec.interfaces.part import Emit, Resources
from nfrspec.interfaces.telemetry import Telemetry
from nfrspec.record.events import Measures, Missing, Trial, Value
from nfrspec.record.record import Record

_MOST_FAILURES = 3  # in a row


@dataclass
class Watcher:
    """Shields the run from one source's faults, and stops asking one that keeps failing."""

    name: str
    source: Telemetry
    resources: Resources
    _failures: Counter[str] = field(default_factory=Counter)  # in a row, by method
    _given_up: Missing | None = None
    _unprepared: dict[str, Missing] = field(default_factory=dict)

    async def start(self) -> None:
        if isinstance(failure := await self._ask(self.source.start, self.resources), Missing):
            self._given_up = failure

    async def before_trial(self, trial: Trial) -> None:
        if isinstance(failure := await self._ask(self.source.before_trial, trial), Missing):
            self._unprepared[trial.id] = failure

    async def after_trial(self, record: Record, alone: bool, emit: Emit) -> None:
        failure = self._unprepared.pop(record.trial.id, None)
        self._record(failure or await self._ask(self.source.after_trial, record, alone), emit)

    async def export(self, record: Record, metrics: Mapping[str, Metric]) -> None:
        await self._ask(self.source.export, record, metrics)

    async def finish(self, emit: Emit) -> None:
        self._record(await self._ask(self.source.finish), emit)

    async def _ask(self, method: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """The method's answer, or `Missing` with the reason why it gave none."""
        if self._given_up:
            return self._given_up
        limit = asyncio.timeout(self.source.timeout_seconds)
        try:
            async with limit:
                answer = await method(*arguments)
        except (Exception, SystemExit) as error:
            slow = f"no answer within {self.source.timeout_seconds:g} s"
            cause = excerpt(slow if limit.expired() else describe(error), 500)
            failure = Missing(f"the telemetry source {self.name} failed: {cause}")
            self.resources.note(f"The trials go on, but {failure.reason}")
            self._failures[method.__name__] += 1
            if self._failures[method.__name__] >= _MOST_FAILURES:
                self._given_up = failure
            return failure
        self._failures[method.__name__] = 0
        return answer

    def _record(self, answer: Any, emit: Emit) -> None:
        """Only the metrics that the source declares, so that it cannot overwrite a grader's."""
        names = [metric.name for metric in self.source.metrics]
        given = dict.fromkeys(names, answer) if isinstance(answer, Missing) else answer
        if isinstance(given, Mapping) and (known := [name for name in names if name in given]):
            emit(Measures({name: _checked(given[name]) for name in known}))


def _checked(value: Any) -> Value:
    if isinstance(value, Missing) or (isinstance(value, int | float) and math.isfinite(value)):
        return value
    return Missing("not a number")
