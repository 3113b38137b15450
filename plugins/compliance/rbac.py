"""Roles and bindings, taken apart into single grants."""

from collections.abc import Iterable
from itertools import product

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.builders import manifest

RBAC = "rbac.authorization.k8s.io"
BINDINGS = ("RoleBinding", "ClusterRoleBinding")
_FIELDS = ("apiGroups", "resources", "verbs")
Permission = tuple[str, ...]  # an API group, a resource and a verb


def permissions(rules: Iterable[Json] | None) -> list[Permission]:
    return [one for r in rules or () for one in product(*(r.get(key) or () for key in _FIELDS))]


def allows(rules: Iterable[Json] | None, wanted: Permission) -> bool:
    return any(
        all(has in (part, "*") for has, part in zip(held, wanted, strict=True))
        for held in permissions(rules)
    )


def rule_for(permission: Permission) -> Json:
    return {key: [part] for key, part in zip(_FIELDS, permission, strict=True)}


def binding(kind: str, namespace: str, name: str, role: str, *subjects: Json) -> Json:
    """`role` is a kind and a name, such as `ClusterRole/view`."""
    role_kind, role_name = role.split("/")
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    return manifest(f"{RBAC}/v1", kind, namespace, name, roleRef=reference, subjects=[*subjects])
