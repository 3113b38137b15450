"""Turns a control's examples into objects, and draws the cases on which a policy is tried."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.compliance.control import WORKLOADS, Control
from nfrspec.plugins.compliance.names import CONTAINERS, Names, filled
from nfrspec.plugins.kubernetes.model.builders import workload
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.validation import addressed, admitted
from nfrspec.plugins.support.json_tree import merged

_NOT_IN_EPHEMERAL = {"ports", "resources", "lifecycle"} | {
    f"{name}Probe" for name in ("liveness", "readiness", "startup")
}


@dataclass(frozen=True)
class Probe:
    """A few objects that try a policy on one point. The first is the one under judgement."""

    description: str
    objects: Sequence[Json]
    former: Json | None = None  # what the first replaces, if the probe is an update


@dataclass(frozen=True)
class Form:
    """Where in a workload an example's container stands."""

    kind: str = "Deployment"
    group: str = "containers"
    position: int = 1
    size: int = 2  # of its group


def beside(control: Control, others: Sequence[Control]) -> Control:
    """The control, with examples that also meet these other controls on pods."""
    base: Json = {}
    for other in others:
        base = merged(base, other.examples["pass"][0])
    examples = {side: [merged(base, e) for e in found] for side, found in control.examples.items()}
    return replace(control, examples=examples)


def container(name: str, example: Json) -> Json:
    image = f"registry.example.com/{name}:1.4.2"
    return {"name": name, "image": image, **example.get("container", {})}


def built(
    control: Control,
    example: Json,
    namespace: str,
    name: str,
    form: Form = Form(),
    container_names: Sequence[str] = ("app", "helper"),
) -> Probe:
    example = filled(example, {"namespace": namespace, "name": name})
    others = [_completed(obj, "", namespace, name) for obj in example.get("related", ())]
    if control.on_pods:
        pod, said = _pod(control, example, form, container_names)
        first = workload(form.kind, namespace, name, pod)
    else:
        first = _completed(example.get("object", {}), control.kinds[0], namespace, name)
        said = [json.dumps(example["object"])] if example.get("object") else []
    said += [f"{json.dumps(obj)} beside it" for obj in example.get("related", ())]
    description = f"a {first['kind']} with {' and '.join(said) or 'none of the fields set'}"
    return Probe(description, [first, *others])


def _pod(
    control: Control, example: Json, form: Form, names: Sequence[str]
) -> tuple[Json, list[str]]:
    unused, plain = iter(names), control.examples["pass"][0]
    pod = dict(example.get("pod", {}))
    if form.group != "containers":
        pod["containers"] = [container(next(unused), plain)]
    pod[form.group] = [
        container(next(unused), example if at == form.position else plain)
        for at in range(form.size)
    ]
    places = {"pod": "its pod spec", "container": f"{form.group}[{form.position}] of {form.size}"}
    return pod, [f"{json.dumps(example[k])} in {at}" for k, at in places.items() if example.get(k)]


def _completed(fields: Json, kind: str, namespace: str, name: str) -> Json:
    known = STANDARD[fields.get("kind", kind)]
    metadata = {"name": namespace if known.name == "Namespace" else name}
    head = {"apiVersion": known.api_version, "kind": known.name, "metadata": metadata}
    return admitted(addressed(merged(head, fields), STANDARD, namespace), STANDARD)


def probes(control: Control, side: str, namespace: str, names: Names) -> Iterator[Probe]:
    """The examples that `pass` or `fail`, under drawn names and in every kind of place."""
    examples, dice = control.examples[side], names.dice
    if control.on_pods:
        for example, form in _forms(control, examples, dice):
            yield built(control, example, namespace, names.new(), form, dice.sample(CONTAINERS, 4))
        return
    # The first example comes in each order, so that a policy must look at every item of a list.
    turns = [(examples[0], 0), (examples[0], 1), (examples[0], 2)]
    turns += [(example, dice.randrange(3)) for example in examples[1:]]
    distinct = {json.dumps(one): one for one in (_rotated(*turn) for turn in turns)}
    for example in distinct.values():
        yield built(control, example, namespace, names.new())


def _rotated(node: Any, steps: int) -> Any:
    if isinstance(node, dict):
        return {key: _rotated(value, steps) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    return [_rotated(node[(at + steps) % len(node)], steps) for at in range(len(node))]


def _forms(control: Control, examples: Sequence[Json], dice: Random) -> Iterator[tuple[Json, Form]]:
    """Each example, each kind of workload and each place of a container, in few combinations."""

    def turns(choices: Sequence[Any]) -> Iterator[Any]:
        return cycle(dice.sample(choices, len(choices)))

    every = [*control.examples["pass"], *control.examples["fail"]]
    fields = {key for example in every for key in example.get("container", ())}
    groups = {"containers": [(0, 1), (0, 2), (1, 3), (2, 3)]}
    groups |= {"initContainers": [(0, 2), (1, 2)]} if fields else {}
    kinds = turns(WORKLOADS)
    for group, seats in groups.items():
        example, seat = turns(examples), turns(seats)
        for _ in range(max(len(examples), len(seats) if fields else len(WORKLOADS))):
            yield next(example), Form(next(kinds), group, *next(seat))
    if fields and not fields & _NOT_IN_EPHEMERAL:
        yield dice.choice(examples), Form("Pod", "ephemeralContainers", 0, 1)
