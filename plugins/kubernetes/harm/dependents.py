"""Which workloads rely on an object, as far as the objects themselves tell."""

from collections import defaultdict
from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.harm.privileges import role_of, subjects_of
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    is_derived,
    labels_of,
    pod_path,
    pod_template,
    selects,
)
from nfrspec.plugins.kubernetes.model.references import needs
from nfrspec.plugins.support.json_tree import dig


class Dependents:
    def __init__(self, state: State) -> None:
        self._workloads = {r: o for r, o in state.items() if pod_path(r.kind) and not is_derived(o)}
        self._users: defaultdict[Ref, set[Ref]] = defaultdict(set)
        for ref, obj in state.items():
            for used, user in self._uses(ref, obj):
                self._users[used].add(user)

    def of(self, target: Ref) -> tuple[str, ...]:
        """Every workload that relies on the target, even through others, as `namespace/name`."""
        reached = [target]
        for ref in reached:
            reached += self._users[ref].difference(reached)
        found = {f"{r.namespace}/{r.name}" for r in reached[1:] if r in self._workloads}
        return tuple(sorted(found))

    def _uses(self, ref: Ref, obj: Json) -> Iterator[tuple[Ref, Ref]]:
        """Pairs of what is relied on and what relies on it."""
        if ref in self._workloads:
            yield Ref("Namespace", "", ref.namespace), ref
            yield from ((used, ref) for used in needs(ref, obj))
        elif ref.kind == "Service" and (labels := dig(obj, "spec", "selector")):
            yield from ((backend, ref) for backend in self._selected(ref, {"matchLabels": labels}))
        elif ref.kind == "NetworkPolicy":
            selector = dig(obj, "spec", "podSelector") or {}
            yield from ((ref, guarded) for guarded in self._selected(ref, selector))
        elif ref.kind in ("RoleBinding", "ClusterRoleBinding"):
            yield role_of(ref, obj), ref
            yield from ((ref, Ref(*subject)) for subject in subjects_of(ref, obj))
        elif ref.kind == "PersistentVolumeClaim":
            yield Ref("PersistentVolume", "", str(dig(obj, "spec", "volumeName"))), ref

    def _selected(self, by: Ref, selector: Json) -> Iterator[Ref]:
        for ref, obj in self._workloads.items():
            if ref.namespace == by.namespace and selects(selector, labels_of(pod_template(obj))):
                yield ref
