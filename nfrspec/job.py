"""A spec made ready to run on this machine, and the seam through which it runs elsewhere."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from nfrspec.errors import InfraError
from nfrspec.meter import Health
from nfrspec.models import Backend
from nfrspec.record import Ended, Trial
from nfrspec.resources import Emit, Part, Resources
from nfrspec.spec import Spec
from nfrspec.trial import attempt


class Job:
    def __init__(self, spec: Spec, resources: Resources) -> None:
        self.spec, self.resources = spec, resources
        self._health: defaultdict[Backend | None, Health] = defaultdict(Health)
        self._started: set[Part] = set()
        self._starting = asyncio.Lock()

    async def start(self, trials: Sequence[Trial]) -> None:
        """Start the parts that these trials need. A dead backend costs only its own agents."""
        async with self._starting:
            for part in dict.fromkeys(part for trial in trials for part in self.parts(trial)):
                if part not in self._started:
                    await self._start(part)
                    self._started.add(part)

    async def _start(self, part: Part) -> None:
        try:
            await part.start(self.resources)
        except InfraError as error:
            if not isinstance(part, Backend):
                raise
            self._health[part].given_up = str(error)

    def parts(self, trial: Trial) -> list[Part]:
        contender, case = self.spec.contenders[trial.agent], self.spec.cases[trial.scenario]
        parts = (contender.backend, contender.agent, self.spec.operator, case.domain)
        return [part for part in parts if part is not None]

    def given_up(self, trial: Trial) -> str:
        """Why the trial's backend is no longer tried, if it is not."""
        return self._health[self.spec.contenders[trial.agent].backend].given_up

    @asynccontextmanager
    async def serving(self, backend: Backend | None) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if backend and not self._health[backend].given_up:
                try:
                    await stack.enter_async_context(backend.serving())
                except InfraError as error:
                    self._health[backend].given_up = str(error)
            yield

    async def attempt(self, trial: Trial, emit: Emit) -> None:
        if reason := self.given_up(trial):
            emit(Ended("infra_error", reason))
        else:
            health = self._health[self.spec.contenders[trial.agent].backend]
            await attempt(self.spec, trial, health, emit)


class Executor(Part, ABC):
    """Runs attempts. The core schedules them, holds their locks and retries the lost ones."""

    @abstractmethod
    async def prepare(self, job: Job, trials: Sequence[Trial]) -> None:
        """Get ready for these trials, or raise `InputError` before any has run."""

    @abstractmethod
    async def attempt(self, job: Job, trial: Trial, emit: Emit) -> None:
        """Run `job.attempt` somewhere, passing its events on as they happen."""
