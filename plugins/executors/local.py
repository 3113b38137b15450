"""Runs trials in this process."""

from collections.abc import Callable, Iterable, Sequence

from nfrspec.api import Event, Executor, Factory, Job, Trial, hookimpl


class Local(Executor):
    async def prepare(self, job: Job, trials: Sequence[Trial]) -> None:
        await job.start(trials)

    async def attempt(self, job: Job, trial: Trial, emit: Callable[[Event], None]) -> None:
        await job.attempt(trial, emit)


@hookimpl
def nfrspec_executors() -> Iterable[Factory[Executor]]:
    return [Factory("local", "Runs trials in this process.", lambda _: Local())]
