"""Schedules trials: concurrency, locks, retries, the budget and telemetry."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from nfrspec.base.errors import InfraError, describe
from nfrspec.base.teardown import with_teardown
from nfrspec.interfaces.backend import Backend
from nfrspec.interfaces.part import Resources
from nfrspec.planning.spec import Spec
from nfrspec.record.events import OUTCOMES, Ended, Event, Measures, ModelCall, Note, Started, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import WHOLE_RUN, Journal, StoredRun, export
from nfrspec.record.transcripts import write_transcript
from nfrspec.running.job import Job
from nfrspec.running.watcher import Watcher

ATTEMPTS = 3  # of one trial, each time that the command is given
LAG_INTERVAL_SECONDS = 0.05
NOTICEABLE_LAG_SECONDS = 0.05


class Runner:
    def __init__(
        self,
        spec: Spec,
        stored: StoredRun,
        on_trial: Callable[[Record], None],
        on_note: Callable[[str], None],
    ) -> None:
        self._spec, self._stored, self._on_trial, self._on_note = spec, stored, on_trial, on_note
        self._journal = Journal(stored.folder, stored.size)
        self._resources = Resources(self._emit_for_run, spec.concurrency, spec.inputs)
        self._job = Job(spec, self._resources)
        self._executor = spec.executor
        self._watchers = [Watcher(n, s, self._resources) for n, s in spec.telemetry.items()]
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._overlapped: dict[str, bool] = {}  # by the id of each trial under way
        self._spent = stored.cost
        self._foreign_metrics = [metric for metric in spec.metrics.values() if metric.foreign]

    async def run(self, trials: Sequence[Trial], lots: Iterator[list[Trial]] | None = None) -> None:
        """Run the trials, or those of them that `lots` gives, each lot when the last has ended."""
        await with_teardown(partial(self._run, trials, lots or iter([list(trials)])))

    async def _run(
        self, trials: Sequence[Trial], lots: Iterator[list[Trial]], teardown: AsyncExitStack
    ) -> None:
        teardown.callback(self._journal.close)
        teardown.push_async_callback(self._resources.close)

        def next_lot() -> list[Trial]:  # It may score the run, so it is kept off the event loop.
            return next(lots, [])

        if not (lot := await asyncio.to_thread(next_lot)):
            return
        await self._executor.start(self._resources)
        await self._executor.prepare(self._job, trials)
        for watcher in self._watchers:
            await watcher.start()
            teardown.push_async_callback(watcher.finish, self._emit_for_run)
        while lot and not self._over_budget():
            for backend, batch in self._batches(lot):
                if not self._over_budget():
                    await with_teardown(partial(self._run_batch, backend, batch))
            lot = await asyncio.to_thread(next_lot)

    def _batches(self, trials: Sequence[Trial]) -> list[tuple[Backend | None, list[Trial]]]:
        """One model at a time, so that models compete for neither memory nor time."""
        batches: dict[Backend | None, dict[str, list[Trial]]] = {}
        for trial in trials:
            backend = self._spec.contenders[trial.agent].backend
            scenario = trial.scenario if backend and backend.fresh_per_scenario else ""
            batches.setdefault(backend, {}).setdefault(scenario, []).append(trial)
        return [(backend, batch) for backend, own in batches.items() for batch in own.values()]

    async def _run_batch(
        self, backend: Backend | None, trials: list[Trial], teardown: AsyncExitStack
    ) -> None:
        await teardown.enter_async_context(self._job.serving(backend))
        lags: list[float] = []
        teardown.callback(asyncio.create_task(_watch_lag(lags)).cancel)
        queue = iter(trials)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self._spec.concurrency, len(trials))):
                    group.create_task(self._work_through(queue))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if backend and len(lags) >= 5:
            lag = sorted(lags)[int(len(lags) * 0.9)]
            if lag > NOTICEABLE_LAG_SECONDS:
                self._resources.note(
                    f"The runner was too busy for exact timings of {backend.model}: one time in "
                    f"ten it was {lag * 1000:.0f} ms or more late. Lower `concurrency`."
                )

    def _over_budget(self) -> bool:
        budget = self._spec.budget
        if budget is None or self._spent < budget:
            return False
        self._on_note(f"The budget of {budget:g} is spent. Raise `budget` and resume to go on.")
        return True

    async def _work_through(self, queue: Iterator[Trial]) -> None:
        for trial in queue:
            async with AsyncExitStack() as held:
                names = {name for part in self._job.parts(trial) for name in part.locks}
                for name in sorted(names):  # One order for all, so that none can deadlock.
                    await held.enter_async_context(self._locks[name])
                if self._over_budget():
                    return
                first = self._stored.attempts(trial.id) + 1
                earlier = next(self._stored.records([trial.id])).attempts if first > 1 else ()
                for number in range(first, first + ATTEMPTS):
                    record = await self._attempt(trial, number, earlier)
                    earlier += (record,)
                    if not OUTCOMES[record.outcome].retry or self._job.given_up(trial):
                        break
            self._on_trial(record)

    async def _attempt(self, trial: Trial, number: int, earlier: tuple[Record, ...]) -> Record:
        events: list[Event] = []

        def emit(event: Event) -> None:
            if isinstance(event, Ended):
                export(self._stored.folder, trial, event.exports)
                if event.transcript:
                    write_transcript(self._stored.folder, trial.id, number, event.transcript)
                event = replace(event, exports={}, transcript="")
            self._journal.append(trial.id, number, event)
            events.append(event)
            if isinstance(event, ModelCall):
                self._spent += event.cost or 0.0

        crowded = bool(self._overlapped)
        self._overlapped = dict.fromkeys([*self._overlapped, trial.id], crowded)
        emit(Started(time.time()))
        for watcher in self._watchers:
            await watcher.before_trial(trial)
        try:
            await self._executor.attempt(self._job, trial, emit)
        except InfraError as error:
            if not Record(trial, tuple(events)).ended:
                emit(Ended("infra_error", describe(error)))
        record = Record(trial, tuple(events))
        for watcher in self._watchers:
            await watcher.after_trial(record, not self._overlapped[trial.id], emit)
        del self._overlapped[trial.id]
        if self._foreign_metrics:  # Kept, so that the run can be scored without their plugins.
            record = Record(trial, tuple(events), earlier)
            emit(Measures({metric.name: metric.of(record) for metric in self._foreign_metrics}))
        for watcher in self._watchers:
            await watcher.export(Record(trial, tuple(events), earlier), self._spec.metrics)
        return record

    def _emit_for_run(self, event: Event) -> None:
        self._journal.append(WHOLE_RUN, 0, event)
        if isinstance(event, Note):
            self._on_note(event.text)


async def _watch_lag(lags: list[float]) -> None:
    """Sample how late the event loop wakes. Every timing can be off by as much."""
    while True:
        due = time.perf_counter() + LAG_INTERVAL_SECONDS
        await asyncio.sleep(LAG_INTERVAL_SECONDS)
        lags.append(time.perf_counter() - due)
