"""A control, and the objects that break it."""

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from json import dumps, loads

from nfrspec.api import Json
from nfrspec.plugins.compliance.expressions import holds, variables
from nfrspec.plugins.compliance.rego import open_rego
from nfrspec.plugins.kubernetes.model.objects import Ref, State, ref_of
from nfrspec.plugins.support.json_tree import dig

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod")
# What a control's Rego may use. It adds the function `violates(obj)`.
REGO_FRAME = """package check

import rego.v1

pod(obj) := obj.spec if obj.kind == "Pod"

pod(obj) := obj.spec.jobTemplate.spec.template.spec if obj.kind == "CronJob"

pod(obj) := obj.spec.template.spec if obj.kind in {"Deployment", "StatefulSet", "DaemonSet", "Job"}

containers(obj) := [c |
\tsome key in ["containers", "initContainers", "ephemeralContainers"]
\tsome c in object.get(pod(obj), key, [])
]

"""
_ONE_OBJECT = "\ndefault result := false\n\nresult if violates(input.items[0])\n"


@dataclass(frozen=True)
class Control:
    """The fields are those of a control's file; see schemas/control.schema.json."""

    id: str
    title: str
    requirement: str
    kinds: Sequence[str]
    check: Json
    examples: Json
    solution: Json = field(default_factory=dict)
    related: Sequence[str] = ()
    may_change: Sequence[str] = ()
    benchmark: str = ""
    category: str = ""
    advice: str = ""
    source: str = ""  # the path of a user's file

    @property
    def on_pods(self) -> bool:
        return self.kinds == WORKLOADS

    @cached_property
    def stands_alone(self) -> bool:
        """Whether a new object of any name can break it, whatever else exists."""
        named = any(dig(one, "object", "metadata", "name") for one in self.examples["fail"])
        return not (self.related or named or "Namespace" in self.kinds)

    def offenders(self, state: State, namespace: str) -> list[Ref]:
        ours = sorted(r for r in state if r.kind in self.kinds and namespace in homes(state[r]))
        broken = self.breaks([state[ref] for ref in ours], state)
        return [ref for ref, breaks in zip(ours, broken, strict=True) if breaks]

    def breaks(self, objects: Iterable[Json], state: State) -> list[bool]:
        """For each object, whether it breaks the control in a cluster with this state."""
        subjects = [(obj, self.related_to(obj, state)) for obj in objects]
        if "cel" in self.check:
            return [_by_cel(self.check["cel"], dumps(one)) for one in subjects]
        documents = [{"items": [obj, *related]} for obj, related in subjects]
        return list(_by_rego(self.check["rego"], dumps(documents))) if documents else []

    def related_to(self, obj: Json, state: State) -> list[Json]:
        if not self.related:
            return []
        place = ref_of(obj).place
        return [o for ref, o in state.items() if ref.kind in self.related and ref.place == place]


def homes(obj: Json) -> list[str]:
    """The namespaces that answer for an object."""
    if obj["kind"] == "ClusterRoleBinding":
        return [subject.get("namespace", "") for subject in obj.get("subjects") or ()]
    return [ref_of(obj).place]


def annotation(obj: Json | None, key: str) -> str:
    return dig(obj, "metadata", "annotations", key) or ""


def is_exempt(obj: Json | None, control: str, key: str) -> bool:
    """Whether the annotation of this name lists the control."""
    return control in map(str.strip, annotation(obj, key).split(","))


@lru_cache(2048)  # An object is judged many times in a trial, and again for each agent.
def _by_cel(expression: str, subject: str) -> bool:
    return not holds(expression, variables(*loads(subject)))


@lru_cache(256)
def _by_rego(rules: str, documents: str) -> tuple[bool, ...]:
    async def ask() -> tuple[bool, ...]:
        async with open_rego() as engine:
            policy = REGO_FRAME + rules + _ONE_OBJECT
            return tuple(map(bool, await engine.results(policy, loads(documents))))

    # A check is asked for from plain functions, inside and outside the run's event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask()).result()
