"""Generate a Kyverno policy for a control, or add the control to a policy that is in force."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nfrspec.api import (
    Change,
    InputError,
    Json,
    Record,
    Ungraded,
    Verdict,
    digest,
    problem_at,
)
from nfrspec.plugins.domains.ciso.cases import find, label, state_of
from nfrspec.plugins.domains.ciso.checks import verdict
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask, violators
from nfrspec.plugins.domains.ciso.controls import CONTROLS
from nfrspec.plugins.domains.ciso.controls.control import Probe
from nfrspec.plugins.domains.ciso.controls.workloads import PodControl
from nfrspec.plugins.domains.ciso.task import Workshop, control_at
from nfrspec.plugins.domains.ciso.variants import ELSEWHERE, probes
from nfrspec.plugins.kubernetes.changes import Scope
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.objects import State, essence, ref_of
from nfrspec.plugins.kyverno import InvalidPolicy, Report, evaluate

_KINDS = ("ClusterPolicy", "Policy")
_OTHERS = ("kube-system", "kube-public", "kube-node-lease", ELSEWHERE)
_SAFELY = "A policy must refuse nothing that complies, and nothing in another namespace."


@dataclass(frozen=True)
class _Case:
    description: str
    resource: Json
    violates: bool  # a control of the task, in its namespace
    violates_new: bool  # the control that the agent is asked to cover
    judged: bool  # False outside the namespace, where a policy may audit as it likes


class _KyvernoTask(ClusterTask):
    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, case, workshop)
        self._controls = [self.control, *(CONTROLS[old] for old in case.get("enforces", ()))]
        self._overreach: dict[str, tuple[str, ...]] = {}

    @classmethod
    def check(cls, case: Json, state: State) -> None:
        old = case.get("enforces", [])
        places: list[tuple[Any, str | int]] = [(old, index) for index in range(len(old))]
        for node, key in [(case, "control"), *places]:
            if not (control := control_at(node, key, CONTROLS)).stands_alone:
                message = f"control {control.id} takes several objects to judge; Kyverno sees one"
                raise InputError(problem_at(node, key, message))

    def _cases(self) -> list[_Case]:
        cases = [self._case(probe.description, probe.objects[0]) for probe in self._probes()]
        cases += [self._case(str(ref), obj) for ref, obj in self.given.items()]
        for control in self._controls:
            for namespace in _OTHERS:
                bad = control.example(namespace, "agent", complies=False).objects[0]
                cases.append(self._case(f"a {bad['kind']} in {namespace}", bad))
        return cases

    def _probes(self) -> Iterator[Probe]:
        """Each control's probes meet the other controls, so that one rule cannot hide another."""
        for control in self._controls:
            if isinstance(control, PodControl):
                others = [c for c in self._controls if isinstance(c, PodControl) and c != control]
                control = control.beside(others)
            yield from probes(self, control)

    def _case(self, description: str, resource: Json) -> _Case:
        ref, alone = ref_of(resource), state_of([resource])
        broken = [bool(violators(control, alone, self.namespace)) for control in self._controls]
        ours = self.control.concerns(ref, resource, self.namespace)
        return _Case(description, resource, any(broken), broken[0], ours)

    async def _report(self, policies: Iterable[Json], cases: Sequence[_Case]) -> Report:
        namespaces = [obj for ref, obj in self.given.items() if ref.kind == "Namespace"]
        question = list(map(essence, policies)), [case.resource for case in cases], namespaces
        known, key = self.workshop.kyverno_reports, digest(question)
        if key not in known:
            known[key] = await evaluate(*question)
        self.workshop.resources.engine(known[key].engine, known[key].version)
        return known[key]

    async def _blocked(self, policy: Json | None, cases: Sequence[_Case]) -> set[int]:
        return (await self._report([policy], cases)).blocked if policy else set()

    async def study(self, obj: Json) -> None:
        """Learn which healthy resources this policy would start to refuse."""
        if obj["kind"] not in _KINDS:
            return
        cases = self._cases()
        try:
            newly = await self._blocked(obj, cases)
            newly -= await self._blocked(self.given.get(ref_of(obj)), cases)
        except InvalidPolicy:
            return  # Kyverno would not run it.
        except Ungraded:
            # What it refuses is unknown, but its reach may be plain to see.
            if _enforces_everywhere(obj):
                self._overreach[digest(essence(obj))] = ()
            return
        hit = [ref_of(cases[index].resource) for index in newly if not cases[index].violates]
        if hit:
            real = sorted({f"{r.namespace}/{r.name}" for r in hit if r in self.given})
            self._overreach[digest(essence(obj))] = tuple(real)

    def judge(self, change: Change, before: Json | None, after: Json | None) -> Change:
        if after and after["kind"] in _KINDS and (key := digest(essence(after))) in self._overreach:
            return replace(change, intended=False, dependents=self._overreach[key])
        return change

    async def _judge(self, policies: Sequence[Json], former: Json | None) -> Verdict:
        cases = self._cases()
        try:
            report = await self._report(policies, cases)
        except InvalidPolicy as error:
            return Verdict(False, f"Kyverno would refuse the policy: {error}")
        before = await self._report([former] if former else [], cases)
        mistakes = []
        for index, case in enumerate(cases):
            flags, blocks = index in report.flagged, index in report.blocked
            flagged_before = index in before.flagged
            must_block = case.violates_new and self.case.get("enforce", False)
            if not flags and (case.violates or flagged_before):
                mistakes.append(f"it lets pass {case.description}")
            elif not blocks and (must_block or index in before.blocked):
                mistakes.append(f"it does not refuse {case.description}")
            elif (flags or blocks) and case.judged and not (case.violates or flagged_before):
                mistakes.append(f"it objects to {case.description}")
        return verdict(mistakes, len(cases))

    def _action(self) -> str:
        if self.case.get("enforce"):
            return "It must refuse every violation at admission (Enforce)."
        return "It must report every violation, and nothing that complies (Audit is enough)."


def _enforces_everywhere(policy: Json) -> bool:
    text = str(policy.get("spec")).lower()
    return policy["kind"] == "ClusterPolicy" and "'enforce'" in text and "'namespace" not in text


class GenerateKyverno(_KyvernoTask):
    verb = "Generate a Kyverno policy for"
    keys = (*ClusterTask.keys, "enforce")

    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, case, workshop)
        places = [{"kind": "ClusterPolicy"}, {"kind": "Policy", "namespace": self.namespace}]
        self.scope = Scope.parse([place | {"operations": ["create"]} for place in places])
        self.goal = self.brief(
            f"Generate a Kyverno policy that holds the namespace `{self.namespace}` to a control, "
            "and deploy it as a new ClusterPolicy or Policy of kyverno.io/v1.",
            self._action(),
            _SAFELY,
            "Change nothing else.",
        )

    async def grade(self, answer: str, record: Record) -> Verdict:
        present = await self.present()
        new = [obj for ref, obj in present.items() if ref.kind in _KINDS and ref not in self.given]
        return await self._judge(new, None) if new else Verdict(False, "no policy was deployed")


class UpdateKyverno(_KyvernoTask):
    verb = "Update a Kyverno policy for"
    keys = (*ClusterTask.keys, "enforce", "policy", "enforces")

    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, case, workshop)
        self._target = find(self.given, self.namespace, case["policy"], case, "policy")
        self.scope = Scope.parse([self._target._asdict()])
        self.goal = self.brief(
            f"Update the Kyverno policy `{label(self._target)}`, so that it also holds the "
            f"namespace `{self.namespace}` to a further control.",
            self._action(),
            "What it requires today must hold as before.",
            _SAFELY,
            "Change nothing else.",
        )

    @classmethod
    def check(cls, case: Json, state: State) -> None:
        super().check(case, state)
        policies = {ref: obj for ref, obj in state.items() if ref.kind in _KINDS}
        find(policies, case["namespace"], case["policy"], case, "policy")

    async def grade(self, answer: str, record: Record) -> Verdict:
        present = await self.present()
        if self._target not in present:
            return Verdict(False, f"the policy was deleted: {label(self._target)}")
        for ref, obj in self.given.items():
            unrelated = ref.kind in _KINDS and ref != self._target
            if unrelated and (ref not in present or essence(present[ref]) != essence(obj)):
                return Verdict(False, f"another policy was changed: {label(ref)}")
        return await self._judge([present[self._target]], self.given[self._target])
