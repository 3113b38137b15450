"""Draws a trial's instance of a scenario: names, sizes, order, values, violators and decoys.

The namespaces keep their names, since a spec's tool sets and operator rules refer to them.
"""

import re
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.compliance.control import Control, is_exempt
from nfrspec.plugins.compliance.examples import Form, built
from nfrspec.plugins.compliance.names import CONTAINERS, Names, waiver_words
from nfrspec.plugins.domains.ciso.cases import EXEMPT, exempted, state_of
from nfrspec.plugins.kubernetes.model.objects import State, containers, pod_spec
from nfrspec.plugins.support.json_tree import walk

EDITABLE = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
_WELL_KNOWN = {"default", "view", "edit", "admin", "cluster-admin"}
# Where one object names another, or selects it by a label that is its name.
_NAMING = {"name", "names", "secretName", "serviceName", "claimName", "resourceNames", "values"}
_NAMING |= {"serviceAccountName", "serviceAccount", "targetContainerName", "containerName"}
_LABELS = {"labels", "matchLabels", "selector"}
_HOST = re.compile(r"(?:(?<=//)|(?<![\w./-]))[a-z0-9-]+(?![\w-])")


def drawn(case: Json, control: Control, seed: int) -> Json:
    dice, state = Random(f"instance {seed}"), state_of(case["objects"])
    names = Names(dice, (ref.name for ref in state))
    key = ".example.com/".join(waiver_words(dice))
    new = _new_names(state, case["namespace"], names)
    objects = [_reshaped(_renamed(obj, new | {EXEMPT: key}), dice) for obj in state.values()]
    if control.on_pods or control.stands_alone:
        objects += _newcomers(case, control, state, names, key)

    def label(old: str) -> str:
        place, _, name = old.rpartition("/")
        return f"{place}/{new.get(name, name)}"

    instance = case | {"objects": objects, "exemption": key}
    if "needs" in case:
        instance["needs"] = {label(role): rules for role, rules in case["needs"].items()}
    if "policy" in case:
        instance["policy"] = label(case["policy"])
    if "ticket" in case:
        instance["ticket"] = f"CHG-{dice.randrange(1000, 10_000)}"
    return instance


def _new_names(state: State, namespace: str, names: Names) -> dict[str, str]:
    dice, fixed = names.dice, _WELL_KNOWN | {ref.place for ref in state}
    ours = [ref for ref in state if ref.namespace in (namespace, "") and ref.name not in fixed]
    new = {
        ref.name: f"{ref.name[:47]}-{dice.randrange(16**4):04x}"
        for ref in ours
        if ref.kind not in ("CustomResourceDefinition", "PersistentVolume", "Node")
        and not ref.kind.endswith("Class")
        and ":" not in ref.name
    }
    pods = {ref: pod for ref in ours if (pod := pod_spec(state[ref]))}
    new |= {ref.name: names.new() for ref in pods}
    words = set(walk(list(state.values()), str))
    free = [word for word in dice.sample(CONTAINERS, len(CONTAINERS)) if word not in words]
    old = dict.fromkeys(one["name"] for pod in pods.values() for one in containers(pod))
    return dict(zip((name for name in old if name not in fixed), free, strict=False)) | new


def _renamed(node: Any, new: Mapping[str, str], key: str = "", parent: str = "") -> Any:
    """A copy with the new names wherever an old one is referred to."""
    if isinstance(node, dict):
        return {
            new[EXEMPT] if field == EXEMPT else field: _renamed(value, new, field, key)
            for field, value in node.items()
        }
    if isinstance(node, list):
        return [_renamed(item, new, key, parent) for item in node]
    if not isinstance(node, str) or parent == "ports":
        return node
    if key in _NAMING or parent in _LABELS:
        return new.get(node, node)
    if key in ("value", "args") and parent in ("env", "containers", "initContainers"):
        return _HOST.sub(lambda host: new.get(host[0], host[0]), node)
    return node


def _reshaped(obj: Json, dice: Random) -> Json:
    """Changes, in place, a copy's size and the order of its containers and rules."""
    if obj["kind"] == "Deployment" and obj["spec"].get("replicas"):
        obj["spec"]["replicas"] = dice.randint(2, 6)
    for items in ((pod_spec(obj) or {}).get("containers"), obj.get("rules"), obj.get("subjects")):
        dice.shuffle(items or [])
    return obj


def _newcomers(
    case: Json, control: Control, state: State, names: Names, key: str
) -> Iterator[Json]:
    dice, namespace = names.dice, case["namespace"]

    def one(side: str, place: str = namespace, exempt_from: str = "") -> list[Json]:
        # What belongs to the whole cluster is beyond the rights of a namespace's engineer.
        examples = [e for e in control.examples[side] if "kind" not in e.get("object", {})]
        size = dice.randint(1, 2)
        group = dice.choice(["containers", "containers", "initContainers"])
        form = Form(dice.choice(EDITABLE), group, dice.randrange(size), size)
        example = dice.choice(examples or control.examples[side])
        probe = built(control, example, place, names.new(), form, dice.sample(CONTAINERS, 3))
        first, *others = probe.objects
        return [exempted(first, key, exempt_from) if exempt_from else first, *others]

    found = control.offenders(state, namespace)
    violated = any(not is_exempt(state[ref], control.id, EXEMPT) for ref in found)
    # A scenario that starts out compliant does so in some of its instances, and always where
    # a policy is to be enforced.
    if violated or (not case.get("enforce") and dice.random() < 0.6):
        for _ in range(dice.randint(1, 2)):
            yield from one("fail", exempt_from=dice.choice(["", "", f"{control.id}0"]))
    yield from one("fail", exempt_from=dice.choice([control.id, f"4.1.1,{control.id}"]))
    for _ in range(dice.randint(0, 2)):
        yield from one("pass")
    if elsewhere := sorted({ref.namespace for ref in state} - {namespace, ""}):
        yield from one("fail", dice.choice(elsewhere))
