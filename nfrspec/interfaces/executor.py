"""What an executor provides: a place where attempts run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from nfrspec.base.files import Json
from nfrspec.interfaces.part import Emit, Part, Resources
from nfrspec.record.events import Trial


class PreparedJob(Protocol):
    """A spec that is ready to run on this machine, as executors see it."""

    @property
    def resources(self) -> Resources: ...

    def parts(self, trial: Trial) -> list[Part]: ...

    async def start(self, trials: Sequence[Trial]) -> None:
        """Start the parts that these trials need. A dead backend costs only its own agents."""

    async def attempt(self, trial: Trial, emit: Emit) -> None: ...

    def pack(self) -> Json:
        """The spec and the files that it read, for a `RemoteJob`. `.env` is not among them."""


class Executor(Part, ABC):
    """Runs attempts. The core schedules them, holds their locks and retries the lost ones."""

    @abstractmethod
    async def prepare(self, job: PreparedJob, trials: Sequence[Trial]) -> None:
        """Get ready for these trials, or raise `InputError` before any has run."""

    @abstractmethod
    async def attempt(self, job: PreparedJob, trial: Trial, emit: Emit) -> None:
        """Run `job.attempt` somewhere, passing its events on as they happen."""
