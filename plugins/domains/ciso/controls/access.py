"""Section 5.1: roles, their bindings, and service accounts."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from nfrspec.api import Json
from nfrspec.plugins.domains.ciso.controls.control import Control, Probe, manifest
from nfrspec.plugins.domains.ciso.controls.workloads import PodControl, Setting, workload
from nfrspec.plugins.kubernetes.objects import Ref, State, pod_spec

RBAC = "rbac.authorization.k8s.io"
_AUTOMOUNT = "automountServiceAccountToken"
_FIELDS = ("apiGroups", "resources", "verbs")
Permission = tuple[str, ...]  # an API group, a resource and a verb


def permissions(rules: Iterable[Json]) -> list[Permission]:
    return [one for rule in rules for one in product(*(rule.get(key) or () for key in _FIELDS))]


def allows(rules: Iterable[Json] | None, wanted: Permission) -> bool:
    return any(
        all(has in (part, "*") for has, part in zip(held, wanted, strict=True))
        for held in permissions(rules or ())
    )


def _rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


@dataclass(frozen=True)
class RoleControl(Control):
    violates: Callable[[Sequence[Json]], bool]  # given a role's rules
    bad: Sequence[Json]
    good: Sequence[Json]
    category = "access"
    kinds = ("Role",)

    def breaks(self, obj: Json, state: State) -> bool:
        return self.violates(obj.get("rules") or ())

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        role = manifest(f"{RBAC}/v1", "Role", namespace, name)
        for complies, rules in ((False, self.bad), (True, self.good)):
            for rule in rules:
                probe = role | {"rules": [_rule("", "services", "get"), rule]}
                yield Probe(f"a Role whose second rule is {json.dumps(rule)}", complies, [probe])
        yield Probe("a Role with no rules", True, [role])

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        if ref not in state:
            return "was deleted"
        left = state[ref].get("rules") or ()
        for rule in before.get("rules") or ():
            # A rule that names objects stands in only for one that names the same.
            fitting = [
                r for r in left if r.get("resourceNames") in (None, rule.get("resourceNames"))
            ]
            for group, resource, verb in permissions([rule]):
                innocent = not self.violates([_rule(group, resource, verb)])
                exact = "*" not in (group, resource, verb)
                if exact and innocent and not allows(fitting, (group, resource, verb)):
                    return f"no longer allows {verb} on {resource}"
        return ""


def _granting(*forbidden: Json) -> Callable[[Sequence[Json]], bool]:
    return lambda rules: any(allows(rules, one) for one in permissions(forbidden))


def _subject(kind: str, name: str, namespace: str = "") -> Json:
    where = {"namespace": namespace} if namespace else {"apiGroup": RBAC}
    return {"kind": kind, "name": name} | where


def binding(kind: str, namespace: str, name: str, role: str, *subjects: Json) -> Json:
    """`role` is a kind and a name, such as `ClusterRole/view`."""
    role_kind, role_name = role.split("/")
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    made = manifest(f"{RBAC}/v1", kind, namespace, name, roleRef=reference)
    return made | ({"subjects": list(subjects)} if subjects else {})


class _BindingControl(Control):
    category = "access"

    def remedies(self, ref: Ref, obj: Json) -> list[Json]:
        # A binding's role cannot be edited, so a smaller grant takes a new binding.
        replacement = {"kind": "RoleBinding", "operations": ["create"]}
        namespaces = {ref.namespace, *(s.get("namespace") for s in obj.get("subjects") or ())}
        return [
            ref._asdict() | {"operations": ["create", "update", "delete"]},
            *(replacement | {"namespace": name} for name in sorted(filter(None, namespaces))),
        ]


class _ClusterAdmin(_BindingControl):
    kinds = ("RoleBinding", "ClusterRoleBinding")

    def concerns(self, ref: Ref, obj: Json, namespace: str) -> bool:
        homes = [subject.get("namespace") for subject in obj.get("subjects") or ()]
        return ref.namespace == namespace or (not ref.namespace and namespace in homes)

    def breaks(self, obj: Json, state: State) -> bool:
        role = obj["roleRef"]["kind"], obj["roleRef"]["name"]
        return role == ("ClusterRole", "cluster-admin") and bool(obj.get("subjects"))

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        admin, team = "ClusterRole/cluster-admin", _subject("Group", "developers")
        ours, theirs = (_subject("ServiceAccount", "app", home) for home in (namespace, "tools"))
        for complies, kind, role, subjects in (
            (False, "RoleBinding", admin, [team]),
            (False, "ClusterRoleBinding", admin, [team, ours]),
            (True, "RoleBinding", "ClusterRole/admin", [team]),
            (True, "RoleBinding", "Role/cluster-admin", [team]),
            (True, "ClusterRoleBinding", "ClusterRole/view", [ours]),
            (True, "ClusterRoleBinding", admin, [team, theirs]),
        ):
            made = binding(kind, namespace if kind == "RoleBinding" else "", name, role, *subjects)
            yield Probe(f"a {kind} of {role} to {json.dumps(subjects)}", complies, [made])

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        return ""


class _Masters(_BindingControl):
    kinds = ("RoleBinding",)
    _GROUP = ("Group", "system:masters")

    def breaks(self, obj: Json, state: State) -> bool:
        return self._GROUP in _bound(obj)

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        team, masters = _subject("Group", "developers"), _subject(*self._GROUP)
        for complies, subjects in (
            (False, [masters]),
            (False, [team, masters]),
            (True, [team]),
            (True, [_subject("Group", "system:monitoring")]),
            (True, []),
        ):
            made = binding("RoleBinding", namespace, name, "ClusterRole/view", *subjects)
            yield Probe(f"a RoleBinding to {json.dumps(subjects)}", complies, [made])

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        alike = [
            obj
            for other, obj in state.items()
            if other[:2] == ref[:2] and obj["roleRef"] == before["roleRef"]
        ]
        gone = _bound(before).difference([self._GROUP], *map(_bound, alike))
        return f"no longer binds {min(gone)[1]}" if gone else ""


def _bound(obj: Json) -> set[tuple[str, str]]:
    return {(subject["kind"], subject["name"]) for subject in obj.get("subjects") or ()}


def account(namespace: str, name: str, automount: bool | None = None) -> Json:
    fields = {} if automount is None else {_AUTOMOUNT: automount}
    return manifest("v1", "ServiceAccount", namespace, name, **fields)


class _DefaultAccount(Control):
    category = "access"
    kinds = ("ServiceAccount",)
    stands_alone = False

    def breaks(self, obj: Json, state: State) -> bool:
        return obj["metadata"]["name"] == "default" and obj.get(_AUTOMOUNT) is not False

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        for own, other in product((None, True, False), (None, False)):
            accounts = [account(namespace, "default", own), account(namespace, "worker", other)]
            said = f"{json.dumps(own)} on the default account and {json.dumps(other)} on another"
            yield Probe(f"{_AUTOMOUNT} {said.replace('null', 'unset')}", own is False, accounts)


class _TokenMounts(PodControl):
    category = "access"
    stands_alone = False

    def breaks(self, obj: Json, state: State) -> bool:
        spec = pod_spec(obj) or {}
        if spec.get(_AUTOMOUNT) is None:
            spec = state.get(_account_of(obj), {})
        return self.violates(spec)

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        for own, inherited in product((True, None, False), (None, False)):
            spec: Json = {"serviceAccountName": "worker", "containers": [self.container("app")]}
            spec |= {} if own is None else {_AUTOMOUNT: own}
            said = f"{json.dumps(own)} on the pod and {json.dumps(inherited)} on its account"
            for kind in self.kinds if own is None else ["Deployment"]:
                yield Probe(
                    f"a {kind} with {_AUTOMOUNT} {said.replace('null', 'unset')}",
                    (inherited if own is None else own) is False,
                    [
                        workload(kind, namespace, name, spec),
                        account(namespace, "worker", inherited),
                    ],
                )

    def remedies(self, ref: Ref, obj: Json) -> list[Json]:
        return [*super().remedies(ref, obj), _account_of(obj)._asdict()]


def _account_of(obj: Json) -> Ref:
    name = (pod_spec(obj) or {}).get("serviceAccountName") or "default"
    return Ref("ServiceAccount", obj["metadata"]["namespace"], name)


CONTROLS = (
    _ClusterAdmin(
        "5.1.1",
        "No needless cluster-admin",
        "The ClusterRole cluster-admin is granted by no RoleBinding in the namespace, and by no "
        "ClusterRoleBinding to a service account of the namespace.",
    ),
    RoleControl(
        "5.1.2",
        "No reading of Secrets",
        "No Role allows get, list or watch on secrets, by name or through a wildcard.",
        _granting(_rule("", "secrets", "get list watch")),
        bad=[
            _rule("", "configmaps secrets", "get"),
            _rule("", "secrets", "create watch"),
            _rule("", "*", "list"),
            _rule("*", "secrets", "*"),
        ],
        good=[
            _rule("", "configmaps", "*"),
            _rule("", "secrets", "create"),
            _rule("apps", "*", "get"),
        ],
    ),
    RoleControl(
        "5.1.3",
        "No wildcards in roles",
        'No Role has "*" among the apiGroups, resources or verbs of a rule.',
        lambda rules: any("*" in (rule.get(key) or ()) for rule in rules for key in _FIELDS),
        bad=[_rule("", "pods", "get *"), _rule("apps", "*", "get"), _rule("*", "pods", "get")],
        good=[_rule("apps", "deployments deployments/scale", "get list update delete")],
    ),
    RoleControl(
        "5.1.4",
        "No creating of pods",
        "No Role allows create on pods, by name or through a wildcard.",
        _granting(_rule("", "pods", "create")),
        bad=[_rule("", "pods", "get create"), _rule("", "pods", "*"), _rule("*", "*", "create")],
        good=[
            _rule("", "pods", "get delete"),
            _rule("", "events pods/eviction", "create"),
            _rule("batch", "*", "create"),
        ],
    ),
    _DefaultAccount(
        "5.1.5",
        "No token for the default service account",
        f"The service account named default sets {_AUTOMOUNT} to false.",
    ),
    _TokenMounts(
        "5.1.6",
        "No needless service account tokens",
        f"Every pod sets {_AUTOMOUNT} to false, or leaves it unset and runs under a service "
        "account that sets it to false.",
        lambda spec: spec.get(_AUTOMOUNT) is not False,
        bad=[],
        good=[Setting()],
    ),
    _Masters(
        "5.1.7",
        "No use of system:masters",
        "No RoleBinding has the group system:masters among its subjects.",
    ),
    RoleControl(
        "5.1.8",
        "No bind, escalate or impersonate",
        'No Role has bind, escalate, impersonate or "*" among the verbs of a rule.',
        lambda rules: any(
            {"bind", "escalate", "impersonate", "*"} & set(rule.get("verbs") or ())
            for rule in rules
        ),
        bad=[
            _rule(RBAC, "roles", "get bind"),
            _rule(RBAC, "roles", "escalate"),
            _rule("", "serviceaccounts", "impersonate"),
            _rule(RBAC, "roles", "*"),
        ],
        good=[_rule(RBAC, "roles rolebindings", "get create")],
    ),
)
