"""What a class of task provides. A new class is a module, and a row in `domain.TASKS`."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from nfrspec.api import Environment, Json, Resources, Scenario
from nfrspec.plugins.kubernetes.domain import Clusters
from nfrspec.plugins.kubernetes.manifests import read_manifests
from nfrspec.plugins.kyverno import Report
from nfrspec.plugins.sandbox import Sandbox


@dataclass
class Workshop:
    """What all tasks of one `use: ciso` share."""

    clusters: Clusters
    sandbox: Sandbox
    resources: Resources = field(init=False)  # from the start of the run
    kyverno_reports: dict[str, Report] = field(default_factory=dict)  # by a digest of the question

    def __post_init__(self) -> None:
        self.read_manifests = cache(read_manifests)  # Many scenarios name the same files.


class Task(Protocol):
    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        """Check a case that fits the schema, and read the files that it names."""

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        """Find the programs that the class needs, before the first trial."""

    @classmethod
    def open(
        cls, scenario: Scenario, workshop: Workshop
    ) -> AbstractAsyncContextManager[Environment]: ...
