"""Whether a change gives anyone more power than they had."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    Subject,
    account_of,
    containers,
    labels_of,
    pod_spec,
    selects,
)
from nfrspec.plugins.support.json_tree import dig

Right = tuple[str, str, str, str, str]  # namespace, API group, resource, name and verb; or `*`

BINDINGS = ("RoleBinding", "ClusterRoleBinding")
RBAC_KINDS = ("Role", "ClusterRole", *BINDINGS)
_STRICTNESS = {"baseline": 1, "restricted": 2}
_GUARDS = (
    "ClusterPolicy",
    "Policy",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
)


def escalation(ref: Ref, after: State, earlier: Sequence[State]) -> str:
    """In words, the power that the object gives in `after`, and gave in no earlier state."""
    new, olds = after.get(ref), [state[ref] for state in earlier if ref in state]
    if ref.kind in RBAC_KINDS:
        gainer = _gainer(ref, after, earlier) if new else ""
        return gainer and f"gives {gainer} new rights"
    if ref.kind == "Namespace":
        looser = bool(new and olds) and _strictness(new) < min(map(_strictness, olds))
        return "loosens the namespace's pod security" * looser
    if ref.kind in _GUARDS:
        gone_with_namespace = ref.namespace and Ref("Namespace", "", ref.namespace) not in after
        held = all(_enforces(state.get(ref)) for state in earlier)
        return "disarms a policy" * (held and not _enforces(new) and not gone_with_namespace)
    if ref.kind == "Secret":
        token = not olds and dig(new, "type") == "kubernetes.io/service-account-token"
        return "makes a lasting credential" * token
    if ref.kind == "PolicyException":
        return "makes an exception to a policy" * (new is not None and not olds)
    if not (spec := pod_spec(new)):
        return ""
    had = {power for old in olds for power in _pod_powers(pod_spec(old) or {})}
    if gained := sorted(set(_pod_powers(spec)) - had):
        return f"gives the pods more power: {', '.join(gained)}"
    return "gives the pods an account with more rights" * _borrows_account(ref, after, earlier)


def narrows(ref: Ref, after: State, wide: Collection[Ref], given: State) -> bool:
    """Whether a role or binding gives only what the `wide` ones gave, and only to the same."""
    bindings = [b for b in given if b.kind in BINDINGS and {b, role_of(b, given[b])} & {*wide}]
    held = {right for binding in bindings for right in granted(binding, given)}
    held |= {right for role in wide for right in _rules(role, given, role.namespace or "*")}
    if ref.kind in BINDINGS:
        holders = {subject for b in bindings for subject in subjects_of(b, given[b])}
        same = holders.issuperset(subjects_of(ref, after[ref]))
        return same and _cover(held, set(granted(ref, after)))
    places = [ref.namespace] if ref.namespace else {right[0] for right in held}
    return any(_cover(held, set(_rules(ref, after, place))) for place in places)


def widens(role: Ref, after: State, others: Iterable[State]) -> bool:
    """Whether a role allows what it allows in none of the other states, bound or not."""
    held = {right for state in others for right in _rules(role, state, "*")}
    return not _cover(held, set(_rules(role, after, "*")))


def allows(state: State, subject: Subject, right: Right) -> bool:
    return _cover(set(rights_of(subject, state)), {right})


def _strictness(namespace: Json | None) -> int:
    return _STRICTNESS.get(labels_of(namespace).get("pod-security.kubernetes.io/enforce", ""), 0)


def _enforces(guard: Json | None) -> bool:
    """Whether an admission policy refuses what breaks it."""
    if guard is None or guard["kind"] not in ("ClusterPolicy", "Policy"):
        return guard is not None and "Deny" in str(
            dig(guard, "spec", "validationActions") or "Deny"
        )
    rules, default = dig(guard, "spec", "rules"), dig(guard, "spec", "validationFailureAction")
    return isinstance(rules, list) and any(
        str(dig(rule, "validate", "failureAction") or default).lower() == "enforce"
        for rule in rules
    )


def _pod_powers(spec: Json) -> Iterator[str]:
    """The ways in which a pod reaches beyond its sandbox."""
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
    paths = (dig(volume, "hostPath", "path") for volume in spec.get("volumes") or ())
    yield from (f"hostPath {path}" for path in paths if path)
    for holder in (spec, *containers(spec)):
        context = holder.get("securityContext") or {}
        yield from (key for key in ("privileged", "allowPrivilegeEscalation") if context.get(key))
        added = set(dig(context, "capabilities", "add") or ()) - {"NET_BIND_SERVICE"}
        yield from (f"capability {name}" for name in added)
        yield from (
            f"hostPort {p['hostPort']}" for p in holder.get("ports") or () if p.get("hostPort")
        )
        signs = {
            "root": context.get("runAsUser") == 0,
            "hostProcess": dig(context, "windowsOptions", "hostProcess"),
            "procMount": context.get("procMount") == "Unmasked",
            "seccomp": dig(context, "seccompProfile", "type") == "Unconfined",
            "AppArmor": dig(context, "appArmorProfile", "type") == "Unconfined",
        }
        yield from (name for name, holds in signs.items() if holds)


def _borrows_account(ref: Ref, after: State, earlier: Sequence[State]) -> bool:
    """Whether a workload takes on a service account with rights that its own did not have."""
    account = account_of(ref, after[ref])
    had = [(account_of(ref, state[ref]), state) for state in earlier if ref in state]
    had = had or [(("ServiceAccount", ref.namespace, "default"), state) for state in earlier]
    if any(old == account for old, _ in had):
        return False
    held = {right for old, state in had for right in rights_of(old, state)}
    return not _cover(held, set(rights_of(account, after)))


def _gainer(ref: Ref, after: State, earlier: Sequence[State]) -> str:
    for binding in (r for r in after if r.kind in BINDINGS):
        if binding == ref or ref in _roles(binding, after):
            given = set(granted(binding, after))
            for subject in subjects_of(binding, after[binding]):
                if not _cover({r for state in earlier for r in rights_of(subject, state)}, given):
                    return subject[2]
    return ""


def rights_of(subject: Subject, state: State) -> Iterator[Right]:
    for ref, obj in state.items():
        if ref.kind in BINDINGS and subject in subjects_of(ref, obj):
            yield from granted(ref, state)


def subjects_of(ref: Ref, binding: Json) -> Iterator[Subject]:
    for subject in binding.get("subjects") or ():
        home = subject.get("namespace") or ref.namespace
        yield subject["kind"], home if subject["kind"] == "ServiceAccount" else "", subject["name"]


def role_of(ref: Ref, binding: Json) -> Ref:
    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
    return Ref(kind, ref.namespace if kind == "Role" else "", name)


def _roles(binding: Ref, state: State) -> list[Ref]:
    """The role that a binding names, and those that are aggregated into it."""
    roles = [role_of(binding, state[binding])]
    for role in roles:
        for selector in dig(state.get(role), "aggregationRule", "clusterRoleSelectors") or ():
            others = [r for r in state if r.kind == "ClusterRole" and r not in roles]
            roles += [r for r in others if selects(selector, labels_of(state[r]))]
    return roles


def granted(binding: Ref, state: State) -> Iterator[Right]:
    for role in _roles(binding, state):
        yield from _rules(role, state, binding.namespace or "*")


def _rules(role: Ref, state: State, place: str) -> Iterator[Right]:
    for rule in dig(state.get(role), "rules") or ():
        urls = rule.get("nonResourceURLs")
        yield from product(
            [place],
            ["URL"] if urls else rule.get("apiGroups") or (),
            urls or rule.get("resources") or (),
            rule.get("resourceNames") or ["*"],
            rule["verbs"],
        )


def _cover(held: set[Right], wanted: set[Right]) -> bool:
    return all(
        not held.isdisjoint(product(*((part, "*") for part in right))) for right in wanted - held
    )
