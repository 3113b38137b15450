"""Telemetry sources: they watch trials from outside, or bring evidence of their own."""

from collections.abc import Iterable, Mapping, Sequence

from nfrspec.interfaces.metric import Metric
from nfrspec.interfaces.part import Part
from nfrspec.record.events import Trial, Value
from nfrspec.record.record import Record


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

    async def export(self, record: Record, metrics: Mapping[str, Metric]) -> None:
        """Pass an attempt on, after every source has measured it."""

    async def finish(self) -> Mapping[str, Value]:
        """Flush, and measure the whole run."""
        return {}
