"""A spec as it stands once it is loaded and checked."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from nfrspec.base.files import Json
from nfrspec.interfaces.agent import Agent
from nfrspec.interfaces.backend import Backend
from nfrspec.interfaces.domain import Domain, Scenario
from nfrspec.interfaces.executor import Executor
from nfrspec.interfaces.metric import Metric
from nfrspec.interfaces.operator import Operator
from nfrspec.interfaces.telemetry import Telemetry
from nfrspec.planning.conditions import Condition
from nfrspec.planning.toolsets import Toolset
from nfrspec.rubric.load import Rubric


@dataclass(frozen=True)
class Case:
    """A scenario, with the domain that runs it."""

    scenario: Scenario
    domain: Domain
    domain_name: str


@dataclass(frozen=True)
class Contender:
    """An agent, with what it works with."""

    agent: Agent
    backend: Backend | None
    toolset: Toolset
    version: str


@dataclass(frozen=True)
class Limits:
    seconds: float = 300.0
    steps: int = 30  # model calls
    tokens: int | None = None
    cost: float | None = None


@dataclass(frozen=True)
class Spec:
    path: Path
    settings: Sequence[str]  # from --set
    document: Json  # as it may be stored, with references in place of its secrets
    fingerprints: dict[str, str]  # of the values behind those references
    resolved: Json = field(repr=False)  # with its secrets
    inputs: dict[Path, str]  # the hash of every file that was read
    notes: Sequence[str]
    name: str
    phase: str
    seed: int
    repeats: int
    concurrency: int
    budget: float | None
    limits: Limits
    cases: dict[str, Case]
    left_out: Set[str]  # the ids of the scenarios that `only` drops
    contenders: dict[str, Contender]
    conditions: dict[str, Condition]
    operator: Operator | None
    executor: Executor
    telemetry: dict[str, Telemetry]
    metrics: dict[str, Metric]
    rubric: Rubric
    attestations: list[Json]
    report: Json
    scoring_files: Sequence[Path]  # the inputs that have no part in the trials

    @property
    def random_seed(self) -> bool:
        return self.document.get("seed") == "random"

    @property
    def transcripts(self) -> bool:
        return bool(self.document.get("transcripts", True))
