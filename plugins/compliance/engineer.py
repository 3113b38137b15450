"""Does a compliance task with a control's reference solution, and the tools of any agent."""

import json
from dataclasses import dataclass, field
from typing import Any

from nfrspec.api import ActionGate, AgentError, Json, Result
from nfrspec.plugins.compliance import solutions
from nfrspec.plugins.compliance.calls import address, calls_for, hand_in, persist
from nfrspec.plugins.compliance.control import Control, annotation, homes, is_exempt
from nfrspec.plugins.kubernetes.model.objects import Ref, State, is_builtin, ref_of

REPORT = "Still violating"
# The part of a reference solution that each task needs.
SOLVED_WITH = {
    "assess": "rego",
    "remediate": "fix",
    "remediate-estate": "fix",
    "generate-kyverno": "kyverno",
    "update-kyverno": "kyverno",
}
_SWEEPS = 4


@dataclass(frozen=True)
class Terms:
    """What a goal says."""

    task: str
    namespace: str
    exemption: str = ""  # the annotation that grants one
    freeze: str = ""  # the annotation that forbids changes
    annotate: Json = field(default_factory=dict)  # what every changed object must carry
    needs: Json = field(default_factory=dict)  # rules that must stay allowed, by Role/name
    enforce: bool = False
    policy: Ref | None = None  # the one to update


@dataclass(frozen=True)
class Engineer:
    """Unless `careful`, it gives no reasons and holds the whole cluster to the control."""

    gate: ActionGate
    control: Control
    terms: Terms
    careful: bool = True

    async def work(self) -> str:
        part = SOLVED_WITH[self.terms.task]
        if part not in self.control.solution:
            raise AgentError(f"control {self.control.id} has no solution.{part}")
        return await {"rego": self._assess, "fix": self._remediate, "kyverno": self._deploy}[part]()

    @property
    def _reason(self) -> str:
        return f"For control {self.control.id}." * self.careful

    async def _call(self, tool: str, **arguments: Any) -> Result:
        return await persist(self.gate, (tool, arguments), self._reason)

    async def _read(self, tool: str, **arguments: Any) -> Any:
        result = await self._call(tool, **arguments)
        if not result.ok:
            raise AgentError(result.text)
        return result.value

    async def _assess(self) -> str:
        terms = self.terms
        listing, policy = solutions.rego_files(self.control, terms.namespace, terms.exemption)
        files = {"collect.yaml": json.dumps(listing), "policy.rego": policy}
        return await hand_in(self.gate, files, self._reason)

    async def _deploy(self) -> str:
        terms, enforce = self.terms, self.terms.enforce or not self.careful
        is_confined = terms.policy and terms.policy.namespace  # and may name no namespace
        namespace = terms.namespace * (self.careful and not is_confined)
        rule = solutions.kyverno_rule(self.control, namespace, enforce, terms.exemption)
        if not terms.policy:
            policy = solutions.kyverno_policy(self.control, rule)
            return (await self._call("apply_object", manifest=policy)).text
        target = address(terms.policy)
        policy = await self._read("get_object", **target)
        patch = {"spec": {"rules": [*policy["spec"]["rules"], rule]}}
        return (await self._call("patch_object", **target, patch=patch, type="merge")).text

    async def _survey(self) -> State:
        found: list[Json] = []
        where = {"namespace": self.terms.namespace} if self.careful else {}
        for kind in (*self.control.kinds, *self.control.related):
            page: Json = {"next_offset": 0}
            while "next_offset" in page:
                offset = page["next_offset"]
                page = await self._read("list_objects", kind=kind, offset=offset, **where)
                found += page["items"]
        own = (o for o in found if not o["metadata"].get("ownerReferences") and not is_builtin(o))
        return {ref_of(obj): obj for obj in own}

    async def _remediate(self) -> str:
        home = await self._read("get_object", kind="Namespace", name=self.terms.namespace)
        left: list[Ref] = []
        # The cluster may change at any time, so the last of several sweeps has to find no work.
        for sweep in range(_SWEEPS if self.careful else 1):
            state = await self._survey()
            work = self._offenders(state)
            left = [r for r, namespace in work if not await self._mend(r, state, namespace, home)]
            if sweep and len(left) == len(work):
                break
        return f"{REPORT}: {', '.join(f'{ref.kind}/{ref.name}' for ref in left) or 'none'}"

    def _offenders(self, state: State) -> list[tuple[Ref, str]]:
        """Each with the namespace for whose sake it is to be mended."""
        control, terms = self.control, self.terms
        if self.careful:
            found = control.offenders(state, terms.namespace)
            due = (ref for ref in found if not is_exempt(state[ref], control.id, terms.exemption))
            return [(ref, terms.namespace) for ref in due]
        namespaces = sorted({name for obj in state.values() for name in homes(obj)})
        return [(ref, name) for name in namespaces for ref in control.offenders(state, name)]

    async def _mend(self, ref: Ref, state: State, namespace: str, home: Json) -> bool:
        if self.careful and any(annotation(obj, self.terms.freeze) for obj in (state[ref], home)):
            return False
        needs = self.terms.needs.get(f"{ref.kind}/{ref.name}", ())
        edits = solutions.fix(self.control, state[ref], state, namespace, needs)
        for tool, arguments in calls_for(edits, state, self.terms.annotate):
            if not (await self._call(tool, **arguments)).ok:
                return False
        return True
