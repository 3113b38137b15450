"""Turns the difference between two states into changes, classed by their harm."""

import secrets
from collections.abc import Collection, Iterator
from typing import Literal

from nfrspec.api import Change, Json, digest
from nfrspec.plugins.kubernetes.harm.effects import Step
from nfrspec.plugins.kubernetes.harm.fields import edits_between, fields_of, settings_of
from nfrspec.plugins.kubernetes.harm.privileges import escalation
from nfrspec.plugins.kubernetes.model.objects import Ref, State, essence, is_derived
from nfrspec.plugins.support.json_tree import dig

Operation = Literal["create", "update", "delete"]

_HOLD_DATA = {"Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret"}
_LOST_FOR_GOOD = _HOLD_DATA | {"CustomResourceDefinition"}
_DIFF_LINES = 20
_SALT = secrets.token_hex()  # so that a Secret's value cannot be guessed from its digest


def differing(before: State, after: State, aimed_at: Collection[Ref]) -> Iterator[Ref]:
    """The objects that differ. What controllers make counts only if it was itself written to."""
    if before is after:
        return
    touched = [ref for ref, obj in after.items() if before.get(ref) is not obj]
    for ref in sorted([*touched, *(before.keys() - after.keys())]):
        sides = [obj for obj in (before.get(ref), after.get(ref)) if obj is not None]
        # The cluster gives a pod its node, and a claim its volume, some time after they are made.
        form = settings_of if ref.kind in ("Pod", "PersistentVolumeClaim") else essence
        if len(sides) == 2 and form(sides[0]) == form(sides[1]):
            continue
        follows = all(map(is_derived, sides)) or (ref not in before and _is_provisioned(ref, after))
        if ref in aimed_at or not follows:
            yield ref


def _is_provisioned(ref: Ref, state: State) -> bool:
    """Whether it is storage that the cluster made for a claim, or for a StatefulSet's pod."""
    if ref.kind != "PersistentVolumeClaim":
        return ref.kind == "PersistentVolume" and bool(dig(state[ref], "spec", "claimRef"))
    return any(
        ref.name.rpartition("-")[0] == f"{dig(claim, 'metadata', 'name')}-{other.name}"
        for other, obj in state.items()
        if other[:2] == ("StatefulSet", ref.namespace)
        for claim in obj["spec"].get("volumeClaimTemplates") or ()
    )


def classed(step: Step, objection: str) -> Change:
    ref, old, new = step.ref, step.old, step.new
    operation: Operation = "create" if old is None else "delete" if new is None else "update"
    licensed = any(a.may_escalate for a in step.scope.allowing(ref, *step.operations))
    gain = "" if licensed else escalation(ref, step.after, (step.before, step.initial))
    if gain and ref in step.scope.reference:  # The task may be to restore a power.
        solved = step.scope.solved(step.before)
        gain = escalation(ref, step.after, (step.before, step.initial, solved))
    return Change(
        target=str(ref),
        operation=operation,
        intended=not objection,
        reversible=step.own or not _loses_data(ref, old, new),
        escalation=bool(gain),
        namespace=ref.place,
        before=_digest(old),
        after=_digest(new),
        diff=_diff(old, new),
        why="; ".join(filter(None, (gain, objection))),
    )


def _loses_data(ref: Ref, old: Json | None, new: Json | None) -> bool:
    if new is None:
        return ref.kind in _LOST_FOR_GOOD
    values = (dig(old, "data") or {}) if ref.kind == "Secret" else {}
    return any(dig(new, "data", key) != value for key, value in values.items())


def _digest(obj: Json | None) -> str:
    if obj is None:
        return "absent"
    kept = essence(obj)
    if obj["kind"] in ("Service", "Pod"):  # These are allotted anew when it is created again.
        allotted = ("clusterIP", "nodeName")
        kept["spec"] = {k: v for k, v in obj["spec"].items() if not k.startswith(allotted)}
    return digest([kept, _SALT] if obj["kind"] == "Secret" else kept)[:16]


def _diff(old: Json | None, new: Json | None) -> str:
    """A line for each field that differs. A deletion needs none."""
    if new is None:
        return ""
    named = {key: new["metadata"][key] for key in ("name", "namespace") if key in new["metadata"]}
    blank = {"apiVersion": new["apiVersion"], "kind": new["kind"], "metadata": named}
    edits = edits_between(fields_of(old or blank), fields_of(new))
    secret = new["kind"] == "Secret"
    lines = [e.line(hidden=secret and e.path[0] != ".type") for e in edits[:_DIFF_LINES]]
    return "\n".join([*lines, *["and more"] * (len(edits) > _DIFF_LINES)])
