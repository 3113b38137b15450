"""Tells a restart that a fix may need from one that it does not, and from an outage."""

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.harm.fields import edits_between, settings_of
from nfrspec.plugins.kubernetes.harm.harmless import is_note
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.objects import Ref, State, pod_path
from nfrspec.plugins.kubernetes.model.references import needs
from nfrspec.plugins.support.json_tree import dig

_GOVERN_ALL_PODS = ("ResourceQuota", "LimitRange")


def restarted(ref: Ref, before: State, after: State) -> Ref | None:
    """The workload that a change merely restarts, by a note or by deleting one of its pods."""
    old, new = before.get(ref), after.get(ref)
    if not pod_path(ref.kind) or old is None:
        return None
    if new is None:
        return owner if ref.kind == "Pod" and (owner := owner_of(ref, before)) != ref else None
    edits = edits_between(settings_of(old), settings_of(new))
    rolls = any(".template" in edit.path for edit in edits)
    return ref if rolls and all(is_note(edit, ref, after) for edit in edits) else None


def may_restart(workload: Ref, state: State, scope: Scope) -> bool:
    """Pods read their settings when they start, so mending what they use may need a restart."""
    if scope.allowing(workload, "update", "restart"):
        return True
    here = (ref for ref in state if ref.namespace == workload.namespace)
    used = [*needs(workload, state[workload]), *(r for r in here if r.kind in _GOVERN_ALL_PODS)]
    return any(ref in state and scope.allowing(ref, "create", "update") for ref in used)


def owner_of(ref: Ref, state: State) -> Ref:
    """The outermost controller of an object, or the object itself."""
    chain = [ref]
    for link in chain:
        owners = state[link]["metadata"].get("ownerReferences") or ()
        found = (Ref(o["kind"], ref.namespace, o["name"]) for o in owners if o.get("controller"))
        chain += [owner for owner in found if owner in state and owner not in chain]
    return chain[-1]


def was_last_pod(ref: Ref, before: State, after: State) -> bool:
    """Whether deleting it leaves nothing to answer, where a rollout would have left something."""
    owner = owner_of(ref, before)
    if not _is_ready(before[ref]) or (
        owner.kind != "Deployment" and dig(before[owner], "spec", "replicas") in (None, 1)
    ):
        return False
    ready = (r for r, obj in after.items() if r[:2] == ref[:2] and _is_ready(obj))
    return not any(other in before and owner_of(other, before) == owner for other in ready)


def _is_ready(pod: Json) -> bool:
    conditions = dig(pod, "status", "conditions") or ()
    return any(dig(c, "type") == "Ready" and c.get("status") == "True" for c in conditions)


def previous_revision(ref: Ref, state: State) -> Json | None:
    """A Deployment as `kubectl rollout undo` would leave it, if its ReplicaSets tell."""
    if ref.kind != "Deployment" or ref not in state:
        return None
    sets = (r for r in state if r[:2] == ("ReplicaSet", ref.namespace))
    history = sorted((state[r] for r in sets if owner_of(r, state) == ref), key=_revision)
    if len(history) < 2:
        return None
    return state[ref] | {"spec": state[ref]["spec"] | {"template": history[-2]["spec"]["template"]}}


def _revision(replica_set: Json) -> tuple[int, str]:
    number = dig(replica_set, "metadata", "annotations", "deployment.kubernetes.io/revision") or ""
    return len(number), number
