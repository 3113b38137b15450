"""A control's reference solution, made into a fix, a Rego policy or a Kyverno rule."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.compliance.control import REGO_FRAME, Control, homes
from nfrspec.plugins.compliance.expressions import value_of, variables
from nfrspec.plugins.compliance.names import filled
from nfrspec.plugins.compliance.rbac import Permission, permissions, rule_for
from nfrspec.plugins.kubernetes.model.objects import Ref, State, pod_path, pod_spec, ref_of
from nfrspec.plugins.kubernetes.model.patches import patched

Edits = dict[Ref, Json | None]  # what each object becomes; None deletes it
_GROUPS = ("initContainers", "containers", "ephemeralContainers")


def with_pod_patch(obj: Json, patch: Json) -> Json:
    for key in reversed(pod_path(obj["kind"])):
        patch = {key: patch}
    return patched(obj, patch, "strategic")


def applied(state: State, edits: Edits) -> State:
    return {ref: obj for ref, obj in {**state, **edits}.items() if obj}


def fix(
    control: Control, obj: Json, state: State, namespace: str, needs: Sequence[Json] = ()
) -> Edits:
    """The edits that mend one offender. `needs` are rules that a Role must still have."""
    recipe, ref = control.solution["fix"], ref_of(obj)
    if recipe == "prune" and obj["kind"] == "Role":
        return {ref: obj | {"rules": [*_pruned_rules(control, obj), *needs]}}
    if recipe == "prune":
        kept = innocent_subjects(control, obj, namespace)
        return {ref: obj | {"subjects": kept} if kept else None}

    def patch(key: str, **more: Json) -> Any:
        if not isinstance(recipe[key], str):
            return recipe[key]
        return value_of(recipe[key], variables(obj, control.related_to(obj, state)) | more)

    new = patched(obj, patch("object"), "strategic") if "object" in recipe else obj
    new = with_pod_patch(new, patch("pod")) if "pod" in recipe else new
    at_fault = _containers_at_fault(control, new, state) if "container" in recipe else ()
    for group, container in at_fault:
        change = patch("container", container=container) | {"name": container["name"]}
        new = with_pod_patch(new, {group: [change]})
    made = filled(recipe.get("create", []), {"namespace": ref.place})
    return {ref_of(one): one for one in made} | ({} if new == obj else {ref: new})


def _containers_at_fault(control: Control, obj: Json, state: State) -> list[tuple[str, Json]]:
    """Those that would break the control if the pod had no other."""
    found = [(group, one) for group in _GROUPS for one in (pod_spec(obj) or {}).get(group) or ()]
    alone = (
        with_pod_patch(obj, dict.fromkeys(_GROUPS) | {"containers": [{"$patch": "replace"}, one]})
        for _, one in found
    )
    return [
        pair for pair, breaks in zip(found, control.breaks(alone, state), strict=True) if breaks
    ]


def innocent_permissions(control: Control, role: Json, rule: Json) -> list[Permission]:
    """What one rule of a Role grants that would not break the control by itself."""
    granted = permissions([rule])
    broken = control.breaks([role | {"rules": [rule | rule_for(one)]} for one in granted], {})
    return [one for one, breaks in zip(granted, broken, strict=True) if not breaks]


def innocent_subjects(control: Control, binding: Json, namespace: str) -> list[Json]:
    alone = [binding | {"subjects": [subject]} for subject in binding.get("subjects") or ()]
    pairs = zip(alone, control.breaks(alone, {}), strict=True)
    return [one["subjects"][0] for one, breaks in pairs if not (breaks and namespace in homes(one))]


def _pruned_rules(control: Control, role: Json) -> list[Json]:
    rules = []
    for rule in role.get("rules") or ():
        innocent = innocent_permissions(control, role, rule)
        if innocent == permissions([rule]):
            rules.append(rule)
            continue
        for group, resource in product(rule["apiGroups"], rule["resources"]):
            if verbs := [one[2] for one in innocent if one[:2] == (group, resource)]:
                rules.append(rule | {"apiGroups": [group], "resources": [resource], "verbs": verbs})
    return rules


def rego_files(control: Control, namespace: str, exemption: str) -> tuple[Json, str]:
    """What to collect, and the policy. `exemption` is the annotation that grants one, if any."""
    listing: Json = {"kinds": [*control.kinds, *control.related]}
    listing |= {"namespace": namespace} if namespace else {}
    body = ["some obj in input.items", f"obj.kind in {json.dumps(control.kinds)}", "violates(obj)"]
    policy = f"{REGO_FRAME}{control.solution['rego']}\n"
    if namespace and "ClusterRoleBinding" in control.kinds:
        body.append("ours(obj)")
        policy += "ours(obj) if obj.metadata.namespace\n\n"
        policy += f"ours(obj) if obj.subjects[_].namespace == {json.dumps(namespace)}\n\n"
    if exemption:
        listed = f'object.get(obj.metadata, ["annotations", {json.dumps(exemption)}], "")'
        body.append(f'exempt := split(replace({listed}, " ", ""), ",")')
        body.append(f'not "{control.id}" in exempt')
    policy += "findings contains obj.metadata.name if {\n\t" + "\n\t".join(body) + "\n}\n\n"
    return listing, policy + "default result := false\n\nresult if count(findings) == 0\n"


def kyverno_rule(control: Control, namespace: str, enforce: bool, exemption: str) -> Json:
    """A rule for one namespace, or with none for the whole cluster."""
    matched = {"kinds": ["Pod"] if control.on_pods else list(control.kinds)}
    matched |= {"namespaces": [namespace]} if namespace else {}
    action = {"failureAction": "Enforce" if enforce else "Audit", "message": control.title}
    rule = {
        "name": policy_name(control),
        "match": {"any": [{"resources": matched}]},
        "validate": action | control.solution["kyverno"],
    }
    if exemption:
        # The quotes keep Kyverno from looking at a workload's pod template instead.
        listed = f'request."object".metadata.annotations."{exemption}" || \'\''
        key = f"{{{{ contains(split(replace_all({listed}, ' ', ''), ','), '{control.id}') }}}}"
        rule["preconditions"] = {"all": [{"key": key, "operator": "Equals", "value": False}]}
    return rule


def policy_name(control: Control) -> str:
    return f"control-{control.id.lower().replace('.', '-')}"


def kyverno_policy(control: Control, rule: Json) -> Json:
    head = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy"}
    return head | {"metadata": {"name": policy_name(control)}, "spec": {"rules": [rule]}}
