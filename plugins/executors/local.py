"""Runs trials in this process."""

from collections.abc import Iterable, Sequence

from nfrspec.api import Emit, Executor, Factory, PreparedJob, Trial, hookimpl


class Local(Executor):
    async def prepare(self, job: PreparedJob, trials: Sequence[Trial]) -> None:
        await job.start(trials)

    async def attempt(self, job: PreparedJob, trial: Trial, emit: Emit) -> None:
        await job.attempt(trial, emit)


@hookimpl
def nfrspec_executors() -> Iterable[Factory[Executor]]:
    return [Factory("local", "Runs trials in this process.", lambda _: Local())]
