"""Scores a diagnosis against its label, without a model."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from nfrspec.api import Json, Missing, Trial, Ungraded, Value, Verdict
from nfrspec.plugins.domains.sre.entities import Entity, family, is_kind, parse_entity
from nfrspec.plugins.domains.sre.labels import Group, Label
from nfrspec.plugins.domains.sre.metrics import CUTOFFS
from nfrspec.plugins.support.itbench import exported, find_json

ANSWER_FORMAT = """\
Answer with one JSON object:
{"entities": [{"name": "namespace/Kind/name", "contributing_factor": true, "reasoning": "...", \
"evidence": "..."}], "propagations": [{"source": "namespace/Kind/name", "target": \
"namespace/Kind/name"}]}
Put the root cause first. `contributing_factor` is true for root causes alone, and false for their \
victims. `propagations` are the steps from the cause to the alerts. If nothing is wrong, \
`entities` is empty."""
_SERVICE = ("workload", "service", "")  # families that are parts of one service


@dataclass(frozen=True)
class Diagnosis:
    blamed: Sequence[Entity]
    links: Sequence[tuple[Entity, Entity]]
    output: Json  # as ITBench's agent_output.json


def read_diagnosis(answer: str) -> Diagnosis | None:
    if (found := find_json(answer, "entities")) is None:
        return None
    items = [item if isinstance(item, dict) else {"name": item} for item in found["entities"]]
    # Each name in a list is a guess of its own.
    listed = [i | {"name": name} for i in items for name in _list(i.get("name")) or [i.get("name")]]
    entities: list[Json] = [
        item | {"name": _name(item), "contributing_factor": _says(item)} for item in listed
    ]
    names = {str(item["id"]): item["name"] for item in entities if "id" in item}
    steps = [step for step in _list(found.get("propagations")) if isinstance(step, dict)]

    def entity(text: Any) -> Entity:
        return parse_entity(names.get(str(text), str(text))[:500])

    explained = _list(found.get("alerts_explained"))
    return Diagnosis(
        [parse_entity(item["name"][:500]) for item in entities if item["contributing_factor"]],
        [(entity(step.get("source")), entity(step.get("target"))) for step in steps],
        found | {"entities": entities, "propagations": steps, "alerts_explained": explained},
    )


def _name(item: Json) -> str:
    """The kind and the namespace may have keys of their own."""
    name = str(item.get("name") or item.get("id"))
    said = parse_entity(name[:500])
    given = {key: item[key] for key in ("namespace", "kind") if isinstance(item.get(key), str)}
    if "kind" in given and said.kind and not (said.namespace or is_kind(said.kind)):
        said = Entity(said.kind, "", said.name)  # It is namespace/name.
    added = {key: value for key, value in given.items() if not getattr(said, key)}
    whole = said._replace(**added)
    return str(whole) if added and whole.kind else name


def _says(item: Json) -> bool:
    return str(item.get("contributing_factor", True)).lower() in ("true", "yes", "1")


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def judge(
    answer: str,
    label: Label,
    incident: str,
    trial: Trial,
    topology: Iterable[tuple[Entity, Entity]] = (),
) -> Verdict:
    """`topology` adds neighbours for the proximity, beside those of the label's own chain."""
    if label.blank:
        raise Ungraded("the scenario's label names no root cause")
    if (diagnosis := read_diagnosis(answer)) is None:
        detail = "unreadable answer: no JSON object with a list `entities`"
        exports = unanswered_exports(incident, trial)
        return Verdict(False, detail, str(label), answer, unanswered(label), exports=exports)
    guesses = _guesses(diagnosis.blamed, label)
    flaw = _flaw(guesses, label)
    scores: dict[str, Value] = {"right_diagnosis": not flaw}
    if label.roots:
        scores |= _accuracy([right for _, right in guesses], len(label.roots))
        scores["root_cause_proximity"] = _proximity(guesses, label, topology)
        scores["propagation_f1"] = _chain(diagnosis, label)
    given = "; ".join(map(str, diagnosis.blamed)) or "no fault"
    exports = exported("sre", incident, trial, diagnosis.output)
    return Verdict(not flaw, flaw, str(label), given, scores, exports=exports)


def unanswered(label: Label) -> dict[str, Value]:
    """The scores of a trial without a readable answer."""
    scores: dict[str, Value] = {"right_diagnosis": False}
    if label.roots:
        scores |= _accuracy([], len(label.roots)) | {"root_cause_proximity": 0.0}
        scores["propagation_f1"] = _chain(Diagnosis([], [], {}), label)
    return scores


def unanswered_exports(incident: str, trial: Trial) -> dict[str, str]:
    return exported("sre", incident, trial, {"entities": [], "propagations": []})


def _guesses(blamed: Sequence[Entity], label: Label) -> list[tuple[Entity, bool]]:
    """Each different thing that is blamed, and whether it is a root cause.

    A guess finds one root at most, and another name for a root that is found is no new guess.
    """
    guesses, open_roots = [], list(label.roots)
    seen: set[Hashable] = set()
    for entity in blamed:
        fitting = [root for root in label.roots if any(group.holds(entity) for group in root)]
        fresh = [root for root in fitting if root in open_roots]
        key = (entity.family, entity.stems[-1], bool(fitting))
        if key not in seen and (fresh or not fitting):
            guesses.append((entity, bool(fresh)))
            open_roots = [root for root in open_roots if not fresh or root is not fresh[0]]
        seen.add(key)
    return guesses


def _flaw(guesses: list[tuple[Entity, bool]], label: Label) -> str:
    found, roots = sum(right for _, right in guesses), len(label.roots)
    if not roots:
        return f"false alarm: nothing is wrong, and it blamed {guesses[0][0]}" if guesses else ""
    if not guesses:
        return "missed the fault: it blamed nothing"
    if not guesses[0][1]:
        return f"wrong root cause: it blamed {guesses[0][0]} first"
    if found < roots:
        return f"missed a root cause: it found {found} of {roots}"
    if len(guesses) > 2 * found:
        return f"too many guesses: {found} of {len(guesses)} are right"
    return ""


def _f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _accuracy(hits: list[bool], roots: int) -> dict[str, Value]:
    def shares(first: list[bool]) -> tuple[float, float]:
        return sum(first) / max(len(first), 1), sum(first) / roots

    precision, recall = shares(hits)
    return {
        "root_cause_precision": precision,
        "root_cause_recall": recall,
        "root_cause_f1": _f1(precision, recall),
        **{f"root_cause_f1_at_{k}": _f1(*shares(hits[:k])) for k in CUTOFFS},
    }


def _component(thing: Entity | Group, label: Label) -> Hashable:
    """A service's Deployment, Pods and Service are one component; any other object is its own."""
    if isinstance(thing, Entity):
        if thing.family in _SERVICE[:2]:
            return thing.stems[-1]
        groups = (group for listed in (*label.roots, *label.links) for group in listed)
        known = next(
            (g for g in groups if g.holds(thing._replace(kind=thing.kind or g.kind))), None
        )
        if known is None:
            return (thing.family, thing.stems[-1]) if thing.kind else thing.stems[-1]
        thing = known
    if family(thing.kind) in _SERVICE:
        return re.split(r"-?[^\w-]", thing.name or thing.filters[0].lstrip(".*"))[0].lower()
    return family(thing.kind), thing.name or thing.filters[0]


def _steps(links: Iterable[Sequence[Entity | Group]], label: Label) -> set[tuple[Hashable, ...]]:
    steps = {tuple(_component(end, label) for end in link) for link in links}
    return {step for step in steps if step[0] != step[1]}


def _chain(diagnosis: Diagnosis, label: Label) -> Value:
    true, given = _steps(label.links, label), _steps(diagnosis.links, label)
    if not true:
        return Missing("the label has no step from one component to another", applies=False)
    return _f1(len(true & given) / max(len(given), 1), len(true & given) / len(true))


def _proximity(
    guesses: list[tuple[Entity, bool]], label: Label, topology: Iterable[tuple[Entity, Entity]]
) -> float:
    neighbours = defaultdict[Hashable, set[Hashable]](set)
    for one, other in _steps([*label.links, *topology], label):
        neighbours[one].add(other)
        neighbours[other].add(one)

    def credits(root: Sequence[Group]) -> list[float]:
        hops: dict[Hashable, float] = {_component(group, label): 0 for group in root}
        for near in (queue := list(hops)):
            queue += (further := neighbours[near] - hops.keys())
            hops |= dict.fromkeys(further, hops[near] + 1)
        return [
            1.0
            if any(group.holds(entity) for group in root)
            else 1 / (1 + max(hops.get(_component(entity, label), math.inf), 1))
            for entity, _ in guesses
        ]

    table = [credits(root) for root in label.roots]
    if not guesses:
        return 0.0
    return _f1(fmean(map(max, zip(*table, strict=True))), fmean(map(max, table)))
