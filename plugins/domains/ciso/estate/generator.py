"""Draws an estate, and plays situations from the library out on it.

The head of specs/scenarios/ciso/hard/library/situations.yaml describes their form.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import cycle, islice
from random import Random
from typing import Any

from nfrspec.api import Json, matches
from nfrspec.plugins.compliance.control import Control
from nfrspec.plugins.compliance.names import Names, filled
from nfrspec.plugins.compliance.solutions import with_pod_patch
from nfrspec.plugins.domains.ciso.estate import company
from nfrspec.plugins.domains.ciso.estate.company import PORT, ApiCall, Flow
from nfrspec.plugins.domains.ciso.instances import EDITABLE
from nfrspec.plugins.kubernetes.model.kinds import Kind, Kinds, definition_of, kinds_with
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    containers,
    labels_of,
    namespace_object,
    pod_spec,
    ref_of,
    with_metadata,
)
from nfrspec.plugins.kubernetes.model.patches import patched
from nfrspec.plugins.kubernetes.model.validation import addressed, defaulted
from nfrspec.plugins.support.json_tree import merged, walk

_RECORDS = [
    definition_of(Kind(name, f"{group}.example.com/v1", f"{name.lower()}s", True))
    for group, name in (
        ("compliance", "Exemption"),
        ("compliance", "ChangeFreeze"),
        ("observability", "RuntimeProfile"),
        ("delivery", "Release"),
    )
]
KINDS: Kinds = kinds_with(_RECORDS)
_WORKLOADS = (50, 58)  # in the agent's namespace
_LISTS = ("edits", "objects", "audit", "flows", "needs", "solution")


@dataclass(frozen=True)
class Finding:
    """One situation, with its placeholders filled in."""

    ref: Ref  # the object that breaks the control, if the situation has a violation
    parts: Json
    workloads: Mapping[str, Ref]  # those that it involves, by name
    calls: list[ApiCall]

    @property
    def expect(self) -> str:
        return str(self.parts.get("expect", "fix"))

    def workload(self, entry: Json) -> Ref:
        """The one that an edit or a need is about."""
        return self.workloads[entry.get("of", next(iter(self.workloads)))]


@dataclass
class Estate:
    namespace: str
    today: date
    state: dict[Ref, Json] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    calls: list[ApiCall] = field(default_factory=list)  # those that count as use
    flows: list[Flow] = field(default_factory=list)
    releases: dict[Ref, Ref] = field(default_factory=dict)  # by the workload that each overwrites


def edited(obj: Json, edit: Json) -> Json:
    """`container` is a patch of the container that it names, or else of the first."""
    obj = patched(obj, edit.get("object", {}), "strategic")
    obj = with_pod_patch(obj, edit["pod"]) if "pod" in edit else obj
    if "container" not in edit:
        return obj
    spec = pod_spec(obj) or {}
    patch = {"name": spec["containers"][0]["name"]} | edit["container"]
    is_init = any(one["name"] == patch["name"] for one in spec.get("initContainers", ()))
    return with_pod_patch(obj, {"initContainers" if is_init else "containers": [patch]})


def completed(node: Json, namespace: str) -> Json:
    obj = {"apiVersion": KINDS[node["kind"]].api_version} | node
    return defaulted(addressed(obj, KINDS, namespace))


def generate(library: Json, controls: Mapping[str, Control], case: Json, seed: int) -> Estate:
    return _Generator(library, controls, case["control"], Random(f"estate {seed}")).estate(
        case["draw"]
    )


def _joined(first: Json, second: Json) -> Json:
    return {key: [*first.get(key, ()), *second.get(key, ())] for key in _LISTS}


def _together(situation: Json, overlay: Json) -> Json:
    """An exemption that holds settles the matter, whatever else is true of the object."""
    whole = situation | _joined(situation, overlay)
    whole |= {k: overlay.get(k, {}) | situation.get(k, {}) for k in ("values", "days_ago")}
    whole["namesake"] = overlay.get("namesake")
    settled = {k: overlay[k] for k in ("expect", "because") if overlay.get("expect") == "leave"}
    return whole | settled


class _Generator:
    def __init__(
        self, library: Json, controls: Mapping[str, Control], control: str, dice: Random
    ) -> None:
        self.library, self.dice, self.names = library, dice, Names(dice)
        self.control, self.company = controls[control], library["company"]
        namespace, *self.neighbours = company.namespaces(dice)
        self.made = Estate(namespace, date(2027, 1, 1) + timedelta(dice.randrange(700)))
        self.served: list[Ref] = []  # bystanders that others may call
        self.logged: list[ApiCall] = []
        people = dice.sample(library["people"], 4)
        roles = ("approver", "second_approver", "former_approver", "engineer")
        self.values: Json = dict(zip(roles, people, strict=True)) | {"namespace": namespace}
        self.values |= {"today": str(self.made.today), "control": control}
        self.values["requirements"] = {c.id: c.requirement.strip() for c in controls.values()}
        self.values |= self.company["values"] | self._days(self.company["days_ago"])
        self.wordings: Json = {}
        for rule, choices in library["rules"].items():
            name = dice.choice(list(choices))
            self.wordings[name], self.values[rule] = choices[name], choices[name]["text"]

    def estate(self, draw: Mapping[str, float]) -> Estate:
        made, dice = self.made, self.dice
        places = (made.namespace, *self.neighbours, "compliance", "observability")
        self._add(*_RECORDS, *map(namespace_object, places))
        self._add(*self._objects(filled(self.company["objects"], self.values)))
        for place in (*[made.namespace] * 12, *self.neighbours * 3):
            ref = self._application("Deployment", place)
            self.served += [ref] * (place == made.namespace)
        for name, situation in self._chosen(draw):
            self._play(situation, self.control.id, self._overlay(name))
        others = [id for id in self.company["other_faults"] if id != self.control.id]
        for _, situation in self._chosen(self.company["background"]):
            self._play(situation | {"expect": "nothing"}, dice.choice(others), {})
        ours = sum(ref[:2] == ("RuntimeProfile", made.namespace) for ref in made.state)
        for _ in range(dice.randint(*_WORKLOADS) - ours):
            self._application(company.any_kind(dice), made.namespace)
        self._release()
        self._add(*company.log_files("api-audit", self.logged, dice))
        self._add(*company.log_files("network-flows", made.flows, dice))
        return made

    def _add(self, *objects: Json) -> None:
        self.made.state |= {ref_of(obj): obj for obj in objects}

    def _objects(self, nodes: list[Json]) -> list[Json]:
        return [completed(node, self.made.namespace) for node in nodes]

    def _days(self, spans: Json) -> Json:
        today = self.made.today
        return {k: str(company.day_before(today, days, self.dice)) for k, days in spans.items()}

    def _application(self, kind: str, namespace: str, name: str = "") -> Ref:
        ours = namespace == self.made.namespace
        calls = self.dice.sample(self.served, min(len(self.served), self.dice.randint(0, 1)) * ours)
        objects = company.application(kind, namespace, name or self.names.new(), self.names, calls)
        self._add(*objects, company.profile(objects[0], self.dice))
        ref = ref_of(objects[0])
        for target in calls:
            day = company.day_before(self.made.today, [1, 85], self.dice)
            self.made.flows.append(Flow(day, ref, target, PORT))
        return ref

    def _chosen(self, draw: Mapping[str, float]) -> Iterator[tuple[str, Json]]:
        """So many for each pattern, where a fraction is a chance, under the estate's rules."""
        for pattern, times in draw.items():
            count = int(times) + (self.dice.random() < times % 1)
            fitting = [
                (name, situation)
                for name, situation in self.library["situations"].items()
                if matches(name, pattern) and (self.control.on_pods or not situation.get("on_pods"))
            ]
            self.dice.shuffle(fitting)
            for name, situation in islice(cycle(fitting), count):
                for wording, keys in situation.get("under", {}).items():
                    situation = situation | keys if wording in self.wordings else situation
                yield name, situation

    def _overlay(self, name: str) -> Json:
        draw = {} if matches(name, self.company["no_overlay"]) else self.company["overlays"]
        return next((overlay for _, overlay in self._chosen(draw)), {})

    def _play(self, situation: Json, control: str, overlay: Json) -> None:
        made, dice = self.made, self.dice
        # A situation's own edits of a pod are written for the main container.
        anywhere = all(edit.keys() == {"object"} for edit in situation.get("edits", ()))
        situation = _together(situation, overlay) if overlay else situation
        fault = {} if situation.get("own_fault") else self.library["faults"][control]
        parts: Json = fault | situation | _joined(fault, situation)
        victim = self._application(parts.get("kind") or company.any_kind(dice), made.namespace)
        values = self._values(victim, anywhere)
        on_pods = self.control.on_pods or situation.get("expect") == "nothing"
        values |= {"control": control, "kind": victim.kind if on_pods else self.control.kinds[0]}
        strangers = set(self.company["other_faults"]) - {control, self.control.id}
        values["another_control"] = dice.choice(sorted(strangers))
        for key, choices in (fault.get("values", {}) | situation.get("values", {})).items():
            choice = dice.choice(choices)
            values |= choice if isinstance(choice, dict) else {key: choice}
        for holder in (*self.wordings.values(), parts):
            values |= self._days(holder.get("days_ago", {}))
        workloads = {victim.name: victim} | self._extras(parts, values)
        parts = filled(filled(parts, values), values)  # A value may hold a placeholder too.
        name = made.namespace if values["kind"] == "Namespace" else victim.name
        ref = KINDS[values["kind"]].ref(made.namespace, name)
        calls = [call for entry in parts["audit"] for call in self._calls(entry)]
        self.logged += calls
        days = min(wording.get("audit_days", 90) for wording in self.wordings.values())
        finding = Finding(
            ref, parts, workloads, [c for c in calls if (made.today - c.day).days < days]
        )
        self._stage(finding, victim)
        made.findings.append(finding)

    def _values(self, victim: Ref, anywhere: bool) -> Json:
        dice, spec = self.dice, pod_spec(self.made.state[victim]) or {}
        container = dice.choice(containers(spec)) if anywhere else spec["containers"][0]
        image, version = container["image"].split(":")
        major, minor, _ = map(int, version.split("."))
        return self.values | {
            "name": victim.name,
            "container": container["name"],
            "image": image,
            "version": version,
            "older": f"{major}.{minor - dice.randint(1, 3)}.{dice.randrange(10)}",
            "newer": f"{major + 1}.0.{dice.randrange(10)}",
            "new": self.names.new(),
            **{
                f"{key}record": f"{dice.randrange(16**6):06x}" for key in ("", "second_", "freeze_")
            },
            "outside": dice.choice(self.neighbours),
        }

    def _extras(self, parts: Json, values: Json) -> dict[str, Ref]:
        """Makes the other workloads that a situation mentions, and adds their names to `values`."""
        text, found = " ".join(walk(parts, str)), {}
        for key in ("other", "third", "outsider", "second_outsider"):
            if f"<{key}>" in text:
                place = values["outside"] if "outsider" in key else self.made.namespace
                ref = self._application("Deployment", place)
                values[key], found[ref.name] = ref.name, ref
        if parts.get("namesake"):
            kind = values["kind"] if self.control.on_pods else "Deployment"
            self._application(kind, values["outside"], values["name"])
        return found

    def _calls(self, entry: Json) -> Iterator[ApiCall]:
        made, user = self.made, entry.get("user")
        who = ("User", "", user) if user else ("ServiceAccount", made.namespace, entry["account"])
        verb, resource, *name = entry["call"].split()
        api_group, _, resource = resource.rpartition(":")
        right = (made.namespace, api_group, resource, "".join(name), verb)
        for _ in range(entry.get("times") or self.dice.randint(2, 4)):
            day = company.day_before(made.today, entry.get("days_ago", [1, 40]), self.dice)
            yield ApiCall(day, who, entry.get("group", ""), right, entry.get("status", 200))

    def _stage(self, finding: Finding, victim: Ref) -> None:
        made, parts = self.made, finding.parts
        labels = labels_of(made.state[victim])  # so that selectors find its roles too
        for obj in self._objects(parts["objects"]):
            self._add(with_metadata(obj, labels=labels) if obj["kind"].startswith("Role") else obj)
        for edit in parts["edits"]:
            ref = finding.ref if edit.keys() == {"object"} else finding.workload(edit)
            made.state[ref] = edited(made.state[ref], edit)
            self._observe(ref, edit.get("profile", {}))
        for entry in parts["flows"]:
            ends = (finding.workloads[entry[end]] for end in ("from", "to"))
            day = company.day_before(made.today, entry.get("days_ago", [1, 20]), self.dice)
            port, through = entry.get("port", PORT), entry.get("via", "service")
            made.flows.append(Flow(day, next(ends), next(ends), port, through))
        made.calls += finding.calls

    def _release(self) -> None:
        made = self.made
        for ref in [r for r in made.state if r.kind in EDITABLE and r.namespace == made.namespace]:
            if self.dice.random() < self.company["released"]:
                node = {"kind": "Release", "metadata": {"name": self.names.new()}}
                release = completed(node | {"spec": {"object": made.state[ref]}}, made.namespace)
                self._add(release)
                made.releases[ref] = ref_of(release)

    def _observe(self, ref: Ref, seen: Any) -> None:
        """Adds to a workload's profile, by container. A new container gets the usual entry."""
        own = Ref("RuntimeProfile", ref.namespace, ref.name)
        state: State = self.made.state
        if pod_spec(state[ref]):
            whole = merged(company.profile(state[ref], self.dice), state[own])
            self._add(merged(whole, {"spec": {"containers": seen}}))
