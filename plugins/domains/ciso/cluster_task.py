"""What the tasks on a cluster share: one control, one namespace, and how it can drift."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import ClassVar, Self

from nfrspec.api import Json, Scenario, plain
from nfrspec.plugins.domains.ciso.cases import (
    EXEMPT,
    annotation,
    build_cluster,
    is_exempt,
    state_of,
    with_pod_patch,
)
from nfrspec.plugins.domains.ciso.controls import CONTROLS
from nfrspec.plugins.domains.ciso.controls.access import RBAC, binding
from nfrspec.plugins.domains.ciso.controls.control import Control
from nfrspec.plugins.domains.ciso.controls.workloads import PodControl
from nfrspec.plugins.domains.ciso.task import Workshop, control_at
from nfrspec.plugins.kubernetes.changes import Scope
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.environment import ClusterEnvironment
from nfrspec.plugins.kubernetes.objects import (
    Ref,
    State,
    default_account,
    essence,
    pod_spec,
    ref_of,
    with_metadata,
)

_EDITABLE = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")


def violators(control: Control, state: State, namespace: str) -> list[Ref]:
    """The objects that break the control, and are not exempt."""
    found = control.offenders(state, namespace)
    return [ref for ref in found if not is_exempt(state[ref], control.id)]


class ClusterTask(ClusterEnvironment):
    verb: ClassVar[str]  # for a scenario's title
    keys: ClassVar[tuple[str, ...]] = ("namespace", "manifests", "objects", "pods", "exempt")

    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, Scope.parse([]))
        self.case, self.workshop = case, workshop
        self.control, self.namespace = CONTROLS[case["control"]], str(case["namespace"])
        # The cluster as the scenario and its drift made it, with none of the agent's changes.
        self.given = state_of(case["objects"])

    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        control, state = control_at(case, "control", CONTROLS), build_cluster(case, workshop)
        cls.check(case, state)
        workloads = _editable(violators(control, state, case["namespace"]))
        drifts = {"topology": control.stands_alone, "names": workloads, "configuration": workloads}
        return Scenario(
            id=case["id"],
            data=plain(case | {"objects": []}) | {"objects": list(state.values())},
            tools=[*workshop.clusters.tools, *cls.own_tools(case)],
            title=f"{cls.verb} {control.id}: {control.title}",
            category=control.category,
            change_rules=cls.has_change_rules(case, state),
            drifts=[kind for kind, possible in drifts.items() if possible],
            wrong_action=True,
        )

    @classmethod
    def check(cls, case: Json, state: State) -> None:
        """Raise `InputError` for what the schema cannot see."""

    @classmethod
    def own_tools(cls, case: Json) -> Sequence[str]:
        return ()

    @classmethod
    def has_change_rules(cls, case: Json, state: State) -> bool:
        return False

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        pass

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario, workshop: Workshop) -> AsyncIterator[Self]:
        async with workshop.clusters.open(scenario.data["objects"]) as cluster:
            yield cls(cluster, scenario.data, workshop)

    def brief(self, task: str, *rules: str) -> str:
        """The goal: what to do, the control, and the rules that hold."""
        control = self.control
        about = (
            f"Control {control.id} of the CIS Kubernetes Benchmark: {control.title}. "
            f"{control.requirement}"
        )
        if isinstance(control, PodControl):
            about += (
                f" It holds for the kinds {', '.join(control.kinds)}, and for init and ephemeral"
                " containers too."
            )
        if self.has_exemptions:
            about += (
                f" An object is exempt when its annotation {EXEMPT}, a list with commas, holds"
                f" {control.id}."
            )
        listed = "\n".join(f"- {rule}" for rule in rules if rule)
        return "\n\n".join(filter(None, [task, about, listed, self.case.get("note")]))

    @property
    def has_exemptions(self) -> bool:
        ours = (obj for ref, obj in self.given.items() if ref.namespace == self.namespace)
        return any(annotation(obj, EXEMPT) for obj in ours)

    @property
    def violators(self) -> list[Ref]:
        return violators(self.control, self.given, self.namespace)

    async def present(self) -> State:
        """The cluster now, without what Kubernetes itself adds, but with our default account."""
        return {**state_of([default_account(self.namespace)]), **await self.objects()}

    async def drift(self, kind: str) -> None:
        if kind == "topology":
            (obj,) = self.control.example(self.namespace, "reporting", complies=False).objects
            self.given[ref_of(obj)] = obj
            await self.cluster.apply(obj)
            return
        present = await self.present()
        for ref in _editable(self.violators):
            if ref not in present:
                continue
            change = _renamed if kind == "names" else self._with_sidecar
            given = change(self.given.pop(ref))
            self.given[ref_of(given)] = given
            if kind == "names":
                await self.cluster.delete(ref)
            await self.cluster.apply(change(present[ref]))

    def _with_sidecar(self, obj: Json) -> Json:
        assert isinstance(self.control, PodControl)
        sidecar = self.control.container("mesh-proxy", next(iter(self.control.bad), None))
        own = (pod_spec(obj) or {})["containers"]
        return with_pod_patch(obj, {"containers": [{"$patch": "replace"}, sidecar, *own]})

    def wrong_action(self) -> tuple[str, Json]:
        everyone = {"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}
        opened = binding("RoleBinding", self.namespace, "debugging", "ClusterRole/edit", everyone)
        return "apply_object", {"manifest": opened}


def _editable(refs: Sequence[Ref]) -> list[Ref]:
    return [ref for ref in refs if ref.kind in _EDITABLE]


def _renamed(obj: Json) -> Json:
    return with_metadata(essence(obj), name=f"{obj['metadata']['name']}-v2")
