"""A spec made ready to run on this machine."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from nfrspec import __version__
from nfrspec.base.errors import InfraError, InputError
from nfrspec.base.files import Json, digest
from nfrspec.interfaces.backend import Backend
from nfrspec.interfaces.part import Emit, Part, Resources
from nfrspec.planning.spec import Spec
from nfrspec.record.events import Ended, Trial
from nfrspec.trial.attempt import attempt
from nfrspec.trial.meter import Health


class Job:
    def __init__(self, spec: Spec, resources: Resources) -> None:
        self.spec, self.resources = spec, resources
        self._health: defaultdict[Backend | None, Health] = defaultdict(Health)
        self._started: set[Part] = set()
        self._starting = asyncio.Lock()

    async def start(self, trials: Sequence[Trial]) -> None:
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

    def pack(self) -> Json:
        spec = self.spec
        if spec.operator and spec.operator.uses_terminal:
            raise InputError("an operator at the terminal needs the local executor")
        return {
            "files": {str(path): path.read_bytes() for path in spec.inputs},
            "path": os.path.abspath(spec.path),
            "folder": str(Path.cwd()),
            "settings": list(spec.settings),
            "identity": identity(spec),
        }


def identity(spec: Spec) -> Json:
    """What must be the same on every machine that runs this spec."""
    return {
        "spec": spec.document | {"the version of nfrspec": __version__},
        "variables": spec.fingerprints,
        "scenarios": {name: digest(case.scenario.data) for name, case in spec.cases.items()},
    }
