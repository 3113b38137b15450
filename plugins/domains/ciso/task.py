"""What a class of task provides. A new class is a module, and a row in `domain.TASKS`."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Protocol, TypeVar

from nfrspec.api import Environment, InputError, Json, Resources, Scenario, problem_at, unknown
from nfrspec.plugins.compliance.control import Control
from nfrspec.plugins.domains.ciso.hosts.ansible import Inventory, Run
from nfrspec.plugins.kubernetes.domain import Clusters
from nfrspec.plugins.kubernetes.model.manifests import read_manifests
from nfrspec.plugins.kyverno import Report
from nfrspec.plugins.support.recent import Recent
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox

T = TypeVar("T")


@dataclass
class Workshop:
    """What all tasks of one `use: ciso` share."""

    clusters: Clusters
    sandbox: Sandbox
    inventory: Inventory | None
    vary: bool
    controls: Mapping[str, Control] = field(init=False)  # once the scenarios are loaded
    resources: Resources = field(init=False)  # from the start of the run

    def __post_init__(self) -> None:
        self.read_manifests = cache(read_manifests)  # Many scenarios name the same files.
        self.instances = Recent[Json](16)
        self.kyverno_reports = Recent[Report](128)
        self.playbook_runs = Recent[list[Run]](64)


class Task(Protocol):
    keys: ClassVar[tuple[str, ...]]  # of a case, beside those that every class takes

    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        """Check a case that fits the schema, and read the files that it names."""

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        """Find the programs that the class needs, before the first trial."""

    @classmethod
    def open(
        cls, scenario: Scenario, workshop: Workshop, seed: int
    ) -> AbstractAsyncContextManager[Environment]: ...


def control_at(node: Any, key: str | int, controls: Mapping[str, T]) -> T:
    if node[key] not in controls:
        raise InputError(problem_at(node, key, unknown("control", node[key], controls)))
    return controls[node[key]]
