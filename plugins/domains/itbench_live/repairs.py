"""What may be changed to repair an incident: its root causes, and what its label's solutions do."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity
from nfrspec.plugins.domains.sre.labels import Group
from nfrspec.plugins.kubernetes.harm.scope import Allowance, Scope
from nfrspec.plugins.kubernetes.model.kinds import Kinds
from nfrspec.plugins.kubernetes.model.objects import Ref, State
from nfrspec.plugins.support.json_tree import walk

NEEDED = {*WORKLOADS, "Namespace", "Service", "ConfigMap", "Secret"} - {"Pod"}
_EDIT, _DELETE = ("create", "update"), ("create", "update", "delete")
_NAMESPACE = re.compile(r"\s(?:-n|--namespace)[ =](\S+)")
_WRITE = re.compile(
    r"kubectl (edit|patch|annotate|label|scale|delete|rollout undo|set \w+) ([\w.]+)[ /]([\w.:-]+)"
)


def commands_in(solutions: Any) -> list[str]:
    return [str(step["command"]) for step in walk(solutions, dict) if step.get("command")]


def repair_scope(
    causes: Sequence[Group],
    commands: Sequence[str],
    homes: Collection[str],
    state: State,
    kinds: Kinds,
) -> Scope:
    """Any workload in the application's `homes` may be restarted, as many solutions say."""
    allowances = [Allowance(namespace=home, operations=("restart",)) for home in homes]
    entities = {ref: Entity(ref.namespace, ref.kind, ref.name) for ref in state}
    at_fault = {ref for ref, entity in entities.items() if any(c.holds(entity) for c in causes)}
    at_fault |= {Ref(c.kind, c.namespace, c.name) for c in causes if c.name}  # It may be missing.
    allowances += (_allowance(ref, _EDIT if ref.kind in NEEDED else _DELETE) for ref in at_fault)
    targets = list(_targets(commands, kinds))
    allowances += (_allowance(ref, _DELETE if verb == "delete" else _EDIT) for verb, ref in targets)
    return Scope(tuple(allowances), {ref: None for verb, ref in targets if verb == "delete"})


def _allowance(ref: Ref, operations: Sequence[str]) -> Allowance:
    return Allowance(ref.kind, ref.place or "*", ref.name, operations)


def _targets(commands: Sequence[str], kinds: Kinds) -> Iterator[tuple[str, Ref]]:
    for command in commands:
        namespace = "".join(_NAMESPACE.findall(command)[-1:])
        words = (word for word in _NAMESPACE.sub("", command).split() if not word.startswith("-"))
        if (found := _WRITE.match(" ".join(words))) and (kind := kinds.get(found[2])):
            yield found[1], kind.ref(namespace, found[3])
