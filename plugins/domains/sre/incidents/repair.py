"""The reference repair: what the oracle does, and so what a task needs to change."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.incidents.draft import Key, applied
from nfrspec.plugins.domains.sre.incidents.instances import Instance
from nfrspec.plugins.domains.sre.model.incident import CHANGE_CAUSE
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.harm.fields import settings_changed
from nfrspec.plugins.kubernetes.harm.scope import Allowance, Scope
from nfrspec.plugins.kubernetes.model.objects import State

_MERGED_BY_NAME = ("containers", "initContainers", "env", "volumes")


def mends(instance: Instance) -> Iterator[Write]:
    """Each changes only what is wrong, so that it also fits objects that a drift has touched."""
    broken = instance.world.present.state
    for ref, sound in instance.key.undone.items():
        if sound is None:
            yield Write("delete", ref)
        elif ref not in broken:
            yield Write("apply", ref, sound)
        else:
            patch = _patch(broken[ref], sound | {"metadata": broken[ref]["metadata"]})
            is_workload = ref.kind == "Deployment"
            yield Write("patch", ref, patch, "strategic" if is_workload else "merge")
    yield from instance.key.patches


def _patch(old: Json, new: Json) -> Json:
    return {
        key: _value(key, old.get(key), new.get(key))
        for key in old | new
        if old.get(key) != new.get(key)
    }


def _value(key: str, old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return _patch(old, new)
    if not (key in _MERGED_BY_NAME and old and new):
        return new
    was, now = ({item["name"]: item for item in side} for side in (old, new))
    changed = [{"name": n} | _patch(was.get(n, {}), now[n]) for n in now if was.get(n) != now[n]]
    return changed + [{"name": name, "$patch": "delete"} for name in was if name not in now]


def scope_of(instance: Instance, given: State) -> Scope:
    """`given` is what the cluster holds, in its own form."""
    solved = dict(given)
    for write in mends(instance):
        if write.verb == "apply" or write.ref in solved:
            applied(solved, write)
    scope = Scope(tuple(_other_ways(instance, instance.key))).solved_by(given, solved)
    return with_restarts(scope, instance.world.incident.system, instance.key.restarts)


def with_restarts(scope: Scope, system: System, names: Iterable[str]) -> Scope:
    needed = (Allowance("Deployment", system.namespace, name, ("restart",)) for name in names)
    added = [allowance for allowance in needed if allowance not in scope.allowances]
    return replace(scope, allowances=(*scope.allowances, *added))


def _other_ways(instance: Instance, key: Key) -> Iterator[Allowance]:
    present = instance.world.present
    for ref in key.mendable & present.state.keys():
        fields = [*key.fields.get(ref, ()), f"annotations[{CHANGE_CAUSE}]"]
        if ref in key.last_good:  # A rollback also takes back what came with the fault, and after.
            fields += settings_changed(present.state[ref], key.last_good[ref])
        if key.undone.get(ref, True):
            yield Allowance(ref.kind, ref.place, ref.name, ("update",), fields=fields)
