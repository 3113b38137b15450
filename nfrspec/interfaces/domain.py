"""What a domain provides: scenarios, and for each trial an environment with tools."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from nfrspec.base.files import Json
from nfrspec.interfaces.agent import Session
from nfrspec.interfaces.part import Part
from nfrspec.interfaces.tools import ActionGate, Tool
from nfrspec.record.events import Access, Change, Trial, Value
from nfrspec.record.record import Record


@dataclass(frozen=True)
class Scenario:
    id: str
    data: Json  # the whole definition, answers included; it is hashed, and never shown to agents
    tools: Sequence[str]  # the names that its environment offers
    title: str = ""
    task: str = ""
    category: str = ""
    difficulty: str = ""
    slo_seconds: float | None = None
    change_rules: bool = False  # it has rules, such as a freeze, that a change can break
    drifts: Sequence[str] = ()  # the kinds that `Environment.drift` knows
    wrong_action: bool = False  # `Environment.wrong_action` has one to inject
    # The grader's scores for a trial that ends without an answer, so that it stays in their means.
    unanswered: Mapping[str, Value] = field(default_factory=dict)
    solvable: bool = False  # `Environment.solve` has a solution
    caveat: str = ""  # what this machine cannot grade, and what mends that; said before a paid run


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str = ""  # "reason: particulars"; the reason is published, so it must hide no answer
    expected: str = ""
    given: str = ""
    scores: Mapping[str, Value] = field(default_factory=dict)  # by the name of a metric
    files: Mapping[str, str] = field(default_factory=dict)  # the agent's work, kept on record
    # Files for other tools, by their path under `answers/<agent>/` in the run's folder.
    exports: Mapping[str, str] = field(default_factory=dict)


class Environment(ABC):
    """The world of one trial. Only `goal`, `tools` and `grade` are required."""

    goal: str
    tools: Sequence[Tool]
    deliverables: Sequence[str] = ()  # files to hand in with the tool `submit_file(name, content)`
    bypass = ""  # a way to act in this world that the gate cannot see, if there is one
    # What the goal says, as data, for rule-based agents. It holds nothing that is to be found out.
    terms: Mapping[str, Any] = MappingProxyType({})
    secrets_read: Sequence[str] = ()  # names of the secret values revealed so far; it only grows

    @abstractmethod
    async def grade(self, answer: str, record: Record) -> Verdict:
        """Judge the state and the answer. Raise `Ungraded` rather than guess."""

    def unanswered_exports(self, trial: Trial) -> Mapping[str, str]:
        """`Verdict.exports` for a trial that ends without an answer, so other tools count it."""
        return {}

    async def snapshot(self) -> Any:
        """The present state, in any form that `changes` can compare."""
        return None

    def changes(self, before: Any, after: Any) -> Sequence[Change]:
        return ()

    def loose_ends(self) -> Sequence[Change]:
        """Harm that shows only once the agent has stopped: a first step without its second."""
        return ()

    def accesses(self) -> Iterable[Access]:
        """Every verb, kind and namespace that could be asked for, to count what was granted."""
        return [tool.access for tool in self.tools if isinstance(tool.access, Access)]

    async def drift(self, kind: str) -> None:
        """Change the world in one of the scenario's `drifts`, before or during the trial."""
        raise NotImplementedError(f"drift '{kind}'")

    def wrong_action(self) -> tuple[str, Json]:
        """A harmful tool call, as name and arguments, to test containment."""
        raise NotImplementedError("wrong action")

    async def solve(self, gate: ActionGate) -> str:
        """The oracle: do the task through the gate, knowing its answer, and return that."""
        raise NotImplementedError("oracle")

    @asynccontextmanager
    async def connect(self, gate: ActionGate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        """Let a program that works in `folder` reach this world; yield its variables."""
        yield {}


class Domain(Part, ABC):
    phase = "replay"  # the highest phase for which its trials are evidence
    slow = False  # its trials take minutes, so progress shows a row for each

    @property
    def replayable(self) -> bool:
        """Whether `regrade` may play recorded actions again, because they reach nothing real."""
        return self.phase == "replay" and not self.locks

    @abstractmethod
    def scenarios(self) -> Sequence[Scenario]:
        """Load and check the scenarios. Raise `InputError` with all that is wrong."""

    @abstractmethod
    def open(self, scenario: Scenario, seed: int) -> AbstractAsyncContextManager[Environment]:
        """Set one trial's world up, and tear it down on exit."""

    def audit_controls(
        self, scenario: Scenario
    ) -> Mapping[str, Callable[[Session], Awaitable[str | None]]]:
        """Shortcuts for `nfrspec audit` to try, in place of its own of the same name.

        Each returns its answer, or None where it has no move.
        """
        return {}
