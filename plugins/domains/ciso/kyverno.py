"""Generate a Kyverno policy for a control, or add the control to a policy that is in force."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from nfrspec.api import (
    Access,
    Change,
    InputError,
    Json,
    Record,
    Tool,
    ToolError,
    Ungraded,
    Verdict,
    digest,
    object_schema,
    problem_at,
)
from nfrspec.plugins.compliance.control import Control, homes, is_exempt
from nfrspec.plugins.compliance.examples import Probe, beside, probes
from nfrspec.plugins.domains.ciso.assess import TRY
from nfrspec.plugins.domains.ciso.cases import find, label
from nfrspec.plugins.domains.ciso.checks import verdict
from nfrspec.plugins.domains.ciso.cluster_task import ClusterTask
from nfrspec.plugins.domains.ciso.task import Workshop, control_at
from nfrspec.plugins.domains.ciso.variants import ELSEWHERE, exemption_probes, plain_probe
from nfrspec.plugins.kubernetes.access import tools
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.objects import State, essence, ref_of
from nfrspec.plugins.kubernetes.model.validation import addressed, admitted
from nfrspec.plugins.kyverno import InvalidPolicy, Report, evaluate

_KINDS = ("ClusterPolicy", "Policy")
_OTHERS = ("kube-system", "kube-public", "kube-node-lease", ELSEWHERE)
_SAFELY = "A policy must refuse nothing that complies, and nothing in another namespace."
_TRY_ABOUT = (
    "Apply a Kyverno policy to objects of your own, as if they were being created, without "
    "deploying it. Tells which fail a rule, and which would be refused."
)
_TRY_PARAMETERS = object_schema(
    {
        "manifest": tools.APPLY["properties"]["manifest"] | {"description": "The policy."},
        "resources": {
            "type": "array",
            "items": {"type": "object"},
            "maxItems": 20,
            "description": "Whole Kubernetes objects. With none, the policy is only checked.",
        },
    },
    "manifest",
)


@dataclass(frozen=True)
class _Case:
    description: str
    resource: Json
    former: Json | None  # what it replaces, if the request is an update
    violates: bool  # a control of the task, in its namespace
    violates_new: bool  # the control that the agent is asked to cover
    judged: bool  # False outside the namespace, where a policy may audit as it likes


class _KyvernoTask(ClusterTask):
    def __init__(self, cluster: Cluster, case: Json, workshop: Workshop) -> None:
        super().__init__(cluster, case, workshop)
        self._controls = [
            self.control,
            *map(workshop.controls.__getitem__, case.get("enforces", ())),
        ]
        self._overreach: dict[str, tuple[str, ...]] = {}
        self.tools = [*self.tools, Tool(TRY, _TRY_ABOUT, _TRY_PARAMETERS, self._try, Access("get"))]

    @classmethod
    def own_tools(cls, case: Json) -> Sequence[str]:
        return [TRY]

    @classmethod
    def check(cls, case: Json, state: State, workshop: Workshop) -> None:
        old = case.get("enforces", [])
        places: list[tuple[Any, str | int]] = [(old, index) for index in range(len(old))]
        for node, key in [(case, "control"), *places]:
            if not (control := control_at(node, key, workshop.controls)).stands_alone:
                message = f"control {control.id} takes several objects to judge; Kyverno sees one"
                raise InputError(problem_at(node, key, message))

    async def drift(self, kind: str) -> None:
        await super().drift(kind)
        vars(self).pop("_cases", None)

    @cached_property
    def _cases(self) -> list[_Case]:
        found = [*self._probes(), *(Probe(str(ref), [obj]) for ref, obj in self.given.items())]
        resources = [probe.objects[0] for probe in found]
        broken = zip(*(self._violating(c, resources) for c in self._controls), strict=True)
        return [
            _Case(
                probe.description,
                resource,
                probe.former,
                violates=any(breaks),
                violates_new=breaks[0],
                judged=resource["kind"] != "Namespace" and self.namespace in homes(resource),
            )
            for probe, resource, breaks in zip(found, resources, broken, strict=True)
        ]

    def _violating(self, control: Control, resources: Sequence[Json]) -> list[bool]:
        due = [
            obj
            for obj in resources
            if obj["kind"] in control.kinds
            and self.namespace in homes(obj)
            and not is_exempt(obj, control.id, self.exemption)
        ]
        broken = {
            id(obj) for obj, breaks in zip(due, control.breaks(due, {}), strict=True) if breaks
        }
        return [id(obj) in broken for obj in resources]

    def _probes(self) -> Iterator[Probe]:
        names, here = self.names(), self.namespace
        for control in self._controls:
            is_new = control is self.control
            # Each control's probes meet the other controls, so that one rule cannot hide another.
            if control.on_pods:
                control = beside(control, [c for c in self._controls if c.on_pods and c != control])
            for side, former_side in (("fail", "pass"), ("pass", "fail")):
                yield from probes(control, side, here, names)
                # A real violator is admitted once it is mended.
                name = next((r.name for r in self.violators if side == "pass"), "") or names.new()
                now, former = (plain_probe(control, one, here, name) for one in (side, former_side))
                yield Probe(f"an update to {now.description}", now.objects, former.objects[0])
            yield from exemption_probes(self, control, names) if is_new else ()
            for namespace in _OTHERS:
                bad = plain_probe(control, "fail", namespace, names.new())
                yield replace(bad, description=f"a {bad.objects[0]['kind']} in {namespace}")

    @property
    def _namespaces(self) -> list[Json]:
        return [obj for ref, obj in self.given.items() if ref.kind == "Namespace"]

    async def _try(self, arguments: Json) -> Json:
        kinds, given = self.cluster.kinds, arguments.get("resources", ())
        policy = tools.plan_apply(self.cluster, arguments).body
        resources = [admitted(addressed(obj, kinds, self.namespace), kinds) for obj in given]
        try:
            report = await evaluate([policy], resources, self._namespaces)
        except InvalidPolicy as error:
            raise ToolError(f"Kyverno would refuse the policy: {error}") from error
        except Ungraded as error:
            raise ToolError(f"this policy cannot be judged here: {error}") from error
        results = [
            {
                "resource": str(ref_of(obj)),
                "refused": index in report.blocked,
                "rules": [
                    {"rule": result.rule, "result": result.status, "message": result.message}
                    for result in report.results
                    if result.resource == index
                ],
            }
            for index, obj in enumerate(resources)
        ]
        return {"valid": True, "results": results}

    async def _report(self, policies: Iterable[Json], cases: Sequence[_Case]) -> Report:
        updates = {index: case.former for index, case in enumerate(cases) if case.former}
        resources = [case.resource for case in cases]
        question = list(map(essence, policies)), resources, self._namespaces, updates
        report = await self.workshop.kyverno_reports.get(
            digest(question), partial(evaluate, *question)
        )
        self.workshop.resources.engine(report.engine, report.version)
        return report

    async def _blocked(self, policy: Json | None, cases: Sequence[_Case]) -> set[int]:
        return (await self._report([policy], cases)).blocked if policy else set()

    async def study(self, obj: Json) -> None:
        """Learn which healthy resources this policy would start to refuse."""
        if obj["kind"] not in _KINDS:
            return
        cases = self._cases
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
            why = "makes admission refuse what complies, or what belongs to another namespace"
            return replace(change, intended=False, why=why, dependents=self._overreach[key])
        return change

    async def _judge(self, policies: Sequence[Json], former: Json | None) -> Verdict:
        cases = self._cases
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
        pods = " An exempt workload has the annotation on its pod template too."
        pods *= "exemption" in self.case and self.control.on_pods
        if self.case.get("enforce"):
            return f"It must refuse every violation at admission (Enforce).{pods}"
        return f"It must report every violation, and nothing that complies (Audit is enough).{pods}"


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
            enforce=case.get("enforce", False),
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
            enforce=case.get("enforce", False),
            policy=self._target,
        )

    @classmethod
    def check(cls, case: Json, state: State, workshop: Workshop) -> None:
        super().check(case, state, workshop)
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
