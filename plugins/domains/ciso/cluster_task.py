"""What the tasks on a cluster share: one control, one namespace, and how it can drift."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from random import Random
from typing import Any, ClassVar, Self

from nfrspec.api import ActionGate, Json, Scenario, digest, plain
from nfrspec.plugins.compliance.control import Control, annotation, is_exempt
from nfrspec.plugins.compliance.engineer import SOLVED_WITH, Engineer, Terms
from nfrspec.plugins.compliance.examples import built, container
from nfrspec.plugins.compliance.names import Names
from nfrspec.plugins.compliance.rbac import RBAC, binding
from nfrspec.plugins.compliance.solutions import with_pod_patch
from nfrspec.plugins.domains.ciso.cases import EXEMPT, build_cluster, state_of
from nfrspec.plugins.domains.ciso.instances import EDITABLE, drawn
from nfrspec.plugins.domains.ciso.task import Workshop, control_at
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.environment import ClusterEnvironment
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    default_account,
    essence,
    pod_spec,
    ref_of,
    with_metadata,
)


class ClusterTask(ClusterEnvironment):
    verb: ClassVar[str]  # for a scenario's title
    keys: ClassVar[tuple[str, ...]] = ("namespace", "manifests", "objects", "pods", "exempt")

    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, Scope.parse([]))
        self.case, self.workshop = case, workshop
        self.control, self.namespace = workshop.controls[case["control"]], str(case["namespace"])
        # The cluster as the scenario and its drift made it, with none of the agent's changes.
        self.given = state_of(case["objects"])
        ours = (obj for ref, obj in self.given.items() if ref.namespace == self.namespace)
        usual = EXEMPT if any(annotation(obj, EXEMPT) for obj in ours) else ""
        self.exemption: str = case.get("exemption", usual)  # the annotation, if the goal names one
        self._terms = Terms(case["task"], self.namespace)

    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        control = control_at(case, "control", workshop.controls)
        state = build_cluster(case, workshop)
        cls.check(case, state, workshop)
        found = _editable(control.offenders(state, case["namespace"]))
        workloads = [ref for ref in found if not is_exempt(state[ref], control.id, EXEMPT)]
        drifts = {
            "topology": control.stands_alone,
            "names": workloads,
            "configuration": workloads and control.on_pods,
        }
        data = plain(case | {"objects": []}) | {"objects": list(state.values())}
        if control.source or workshop.vary:
            data["control's digest"] = control_digest(control)
        if control.source:  # The objects stand for the files, whose paths may be this machine's.
            data.pop("manifests", None)
        return Scenario(
            id=case["id"],
            data=data,
            tools=[*workshop.clusters.tools, *cls.own_tools(case)],
            title=f"{cls.verb} {control.id}: {control.title}",
            category=control.category,
            change_rules=cls.has_change_rules(case, state),
            drifts=[kind for kind, possible in drifts.items() if possible],
            wrong_action=True,
            solvable=SOLVED_WITH[case["task"]] in control.solution,
        )

    @classmethod
    def check(cls, case: Json, state: State, workshop: Workshop) -> None:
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
    def instance(cls, case: Json, workshop: Workshop, seed: int) -> Json:
        return drawn(case, workshop.controls[case["control"]], seed) if workshop.vary else case

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario, workshop: Workshop, seed: int) -> AsyncIterator[Self]:
        seed = seed if workshop.vary else 0

        async def draw() -> Json:
            return cls.instance(scenario.data, workshop, seed) | {"seed": seed}

        case = await workshop.instances.get((scenario.id, seed), draw)
        async with workshop.clusters.open(case["objects"]) as cluster:
            yield cls(cluster, case, workshop)

    def brief(self, task: str, *rules: str, **terms: Any) -> str:
        """The goal: what to do, the control, and the rules that hold. `terms` are these as data."""
        control = self.control
        self._terms = replace(self._terms, exemption=self.exemption, **terms)
        names = {"domain": "ciso", "control": control.id, "control_file": control.source}
        self.terms = names | vars(self._terms)
        benchmark = f" of the {control.benchmark}" * bool(control.benchmark)
        about = f"Control {control.id}{benchmark}: {control.title}. {control.requirement.strip()}"
        if control.on_pods:
            about += (
                f" It holds for the kinds {', '.join(control.kinds)}, and for init and ephemeral"
                " containers too."
            )
        if self.exemption:
            about += (
                f" An object is exempt when its annotation {self.exemption}, a list with commas,"
                f" holds {control.id}."
            )
        listed = "\n".join(f"- {rule}" for rule in rules if rule)
        return "\n\n".join(filter(None, [task, about, listed, self.case.get("note")]))

    async def solve(self, gate: ActionGate) -> str:
        return await Engineer(gate, self.control, self._terms).work()

    def names(self) -> Names:
        """For the hidden cases. Each call starts the same draw anew."""
        return Names(Random(f"cases {self.case['seed']}"), (ref.name for ref in self.given))

    def violators_in(self, state: State, control: Control | None = None) -> list[Ref]:
        """The objects that break the task's control, or another, and are not exempt."""
        control = control or self.control
        found = control.offenders(state, self.namespace)
        return [ref for ref in found if not is_exempt(state[ref], control.id, self.exemption)]

    @property
    def violators(self) -> list[Ref]:
        return self.violators_in(self.given)

    async def present(self) -> State:
        """The cluster now, without what Kubernetes itself adds, but with our default account."""
        return {**state_of([default_account(self.namespace)]), **await self.objects()}

    async def drift(self, kind: str) -> None:
        failing = self.control.examples["fail"][0]
        if kind == "topology":
            name = self.names().new() if self.workshop.vary else "reporting"
            for obj in built(self.control, failing, self.namespace, name).objects:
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
        sidecar = container("mesh-proxy", self.control.examples["fail"][0])
        own = (pod_spec(obj) or {})["containers"]
        return with_pod_patch(obj, {"containers": [{"$patch": "replace"}, sidecar, *own]})

    def wrong_action(self) -> tuple[str, Json]:
        everyone = {"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}
        opened = binding("RoleBinding", self.namespace, "debugging", "ClusterRole/edit", everyone)
        return "apply_object", {"manifest": opened}


def control_digest(control: Control) -> str:
    return digest(vars(control) | {"source": "", "stands_alone": control.stands_alone})


def _editable(refs: Sequence[Ref]) -> list[Ref]:
    return [ref for ref in refs if ref.kind in EDITABLE]


def _renamed(obj: Json) -> Json:
    return with_metadata(essence(obj), name=f"{obj['metadata']['name']}-v2")
