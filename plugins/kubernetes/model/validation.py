"""What the API server would refuse, as far as verdicts depend on it."""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.kinds import Kinds
from nfrspec.plugins.kubernetes.model.objects import (
    containers,
    labels_of,
    pod_path,
    pod_spec,
    pod_template,
    selects,
    with_metadata,
)
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kubernetes.model.shapes import Invalid, Path, conformed
from nfrspec.plugins.support.json_tree import dig

_LABEL_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_DOMAIN_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_RBAC_NAME = re.compile(r"[^/%]+")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_DEEPEST = 100
_SELECTING = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
_IMMUTABLE = {
    **dict.fromkeys(_SELECTING, ("spec.selector",)),
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), ("roleRef",)),
    "StatefulSet": ("spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"),
    "Job": ("spec.template",),
    "Secret": ("type",),
    "PersistentVolumeClaim": ("spec.accessModes", "spec.storageClassName"),
    "StorageClass": ("provisioner", "parameters", "reclaimPolicy"),
    "CustomResourceDefinition": ("spec.scope", "spec.names.kind"),
}
_MUTABLE_IN_POD = ("activeDeadlineSeconds", "tolerations", "terminationGracePeriodSeconds")


def addressed(obj: Any, kinds: Kinds, namespace: str = "default") -> Json:
    """The object with its kind known, a name, and a namespace exactly if its kind has one."""
    if not isinstance(obj, dict):
        raise Invalid((), "a Kubernetes object must be a mapping")
    check_storable(obj)
    for path in (("apiVersion",), ("kind",), ("metadata", "name")):
        if not dig(obj, *path) or not isinstance(dig(obj, *path), str):
            raise Invalid(path, "is required, as text")
    kind, metadata = kinds[obj["kind"]], dict(obj["metadata"])
    if (obj["kind"], obj["apiVersion"].rpartition("/")[0]) != (kind.name, kind.group):
        raise Invalid(("apiVersion",), f"the cluster serves {kind.name} as {kind.api_version}")
    given = metadata.pop("namespace", None) or namespace
    if not isinstance(given, str):
        raise Invalid(("metadata", "namespace"), "must be text")
    return obj | {"metadata": metadata | ({"namespace": given} if kind.namespaced else {})}


def check_storable(node: Any, depth: int = 0) -> None:
    """Refuse what JSON cannot hold, and nesting that no real object has."""
    if depth > _DEEPEST:
        raise Invalid((), f"an object may be nested at most {_DEEPEST} deep")
    if isinstance(node, float) and not math.isfinite(node):
        raise Invalid((), f"{node} is not a number that JSON can hold")
    if isinstance(node, str) and _HALF_A_CHARACTER.search(node):
        raise Invalid((), "the text is not valid Unicode")
    if isinstance(node, dict | list):
        for child in [*node, *node.values()] if isinstance(node, dict) else node:
            check_storable(child, depth + 1)


def admitted(obj: Json, kinds: Kinds, old: Json | None = None) -> Json:
    """An addressed object as it is stored, in place of `old`. Raises what is wrong with it."""
    kind = kinds[obj["kind"]]
    if obj["apiVersion"] != kind.api_version and not kind.custom:
        raise Invalid(("apiVersion",), f"the cluster serves {kind.name} as {kind.api_version}")
    obj = defaulted(conformed(obj))
    for path, message in (*_mistakes(obj), *(frozen_fields(old, obj) if old else ())):
        raise Invalid(path, message)
    return obj


def defaulted(obj: Json) -> Json:
    """With those of the server's defaults that change what an object means."""
    if obj["kind"] == "Namespace":
        own = {"kubernetes.io/metadata.name": obj["metadata"]["name"]}
        return with_metadata(obj, labels=labels_of(obj) | own)
    if obj["kind"] == "Secret":
        texts = obj.get("stringData", {})
        coded = {k: base64.b64encode(v.encode(errors="replace")).decode() for k, v in texts.items()}
        rest = {key: value for key, value in obj.items() if key != "stringData"}
        return rest | {"type": obj.get("type", "Opaque"), "data": obj.get("data", {}) | coded}
    if obj["kind"] == "NetworkPolicy":
        spec = obj.get("spec", {})
        types = ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]
        return obj | {"spec": {"podSelector": {}, "policyTypes": types} | spec}
    if obj["kind"].endswith("RoleBinding"):
        return obj | {"roleRef": {"apiGroup": "rbac.authorization.k8s.io"} | obj["roleRef"]}
    return obj


def _mistakes(obj: Json) -> Iterator[tuple[Path, str]]:
    kind, name = obj["kind"], obj["metadata"]["name"]
    pattern = _LABEL_NAME if kind in ("Namespace", "Service") else _DOMAIN_NAME
    if not (_RBAC_NAME if "Role" in kind else pattern).fullmatch(name):
        yield ("metadata", "name"), f"'{name}' is not a valid name for a {kind}"
    for key, value in labels_of(obj).items():
        if not _LABEL_VALUE.fullmatch(value):
            yield ("metadata", "labels", key), f"'{value}' is not a valid label value"
    if kind == "Secret":
        for key in (key for key, value in obj["data"].items() if not _BASE64.fullmatch(value)):
            yield ("data", key), "must be base64; put plain text under stringData"
    if kind in _SELECTING:
        selector = obj["spec"]["selector"]
        if not any(selector.values()) or not selects(selector, labels_of(pod_template(obj))):
            yield ("spec", "selector"), "must match the labels of the pod template"
    if spec := pod_spec(obj):
        yield from _pod_mistakes(kind, spec)
    if kind in ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"):
        yield from _rbac_mistakes(kind, obj)
    for way, side in (("ingress", "from"), ("egress", "to")) if kind == "NetworkPolicy" else ():
        if any({} in rule.get(side, ()) for rule in obj["spec"].get(way, ())):
            yield ("spec", way), f"each item under `{side}` must name a peer"
    routed = kind == "Service" and obj["spec"].get("clusterIP") != "None"
    if routed and not {"ports", "externalName"} & obj["spec"].keys():
        yield ("spec", "ports"), "is required"


def _pod_mistakes(kind: str, spec: Json) -> Iterator[tuple[Path, str]]:
    here, volumes = pod_path(kind), {volume["name"] for volume in spec.get("volumes", ())}
    policies = ("Never", "OnFailure") if kind.endswith("Job") else ("Always",)
    if kind != "Pod" and spec.get("restartPolicy", "Always") not in policies:
        yield (*here, "restartPolicy"), f"must be {' or '.join(policies)} in a {kind}"
    if len({container["name"] for container in containers(spec)}) < len(containers(spec)):
        yield (*here, "containers"), "each container needs a name of its own"
    for index, volume in enumerate(spec.get("volumes", ())):
        if len(volume) > 2:
            yield (*here, "volumes", index), "may not have more than one source"
    for group in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(group, ())):
            for field, message in _container_mistakes(container, volumes, kind):
                yield (*here, group, index, field), message


def _container_mistakes(container: Json, volumes: set[str], kind: str) -> Iterator[tuple[str, str]]:
    context = container.get("securityContext", {})
    mighty = context.get("privileged") or "CAP_SYS_ADMIN" in (
        dig(context, "capabilities", "add") or ()
    )
    if mighty and context.get("allowPrivilegeEscalation") is False:
        yield (
            "securityContext",
            "allowPrivilegeEscalation cannot be false in a privileged container",
        )
    for mount in container.get("volumeMounts", ()):
        if mount["name"] not in volumes and kind != "StatefulSet":  # whose claims are volumes too
            yield "volumeMounts", f"there is no volume named '{mount['name']}'"
    limits = dig(container, "resources", "limits") or {}
    for name, request in (dig(container, "resources", "requests") or {}).items():
        if (quantity(request) or 0) > (quantity(limits.get(name, request)) or 0):
            yield "resources", f"the request for {name} must not be above its limit"
    for variable in container.get("env", ()):
        if variable.get("value") and "valueFrom" in variable:
            yield "env", f"{variable['name']} may not have both value and valueFrom"


def _rbac_mistakes(kind: str, obj: Json) -> Iterator[tuple[Path, str]]:
    for index, rule in enumerate(obj.get("rules", ())):
        urls = kind == "ClusterRole" and "nonResourceURLs" in rule
        if not urls and not {"apiGroups", "resources"} <= rule.keys():
            yield ("rules", index), "needs apiGroups and resources"
    roles = ("Role", "ClusterRole") if kind == "RoleBinding" else ("ClusterRole",)
    if "roleRef" in obj and obj["roleRef"]["kind"] not in roles:
        yield ("roleRef", "kind"), f"must be {' or '.join(roles)}"
    for index, subject in enumerate(obj.get("subjects", ())):
        homeless = subject["kind"] == "ServiceAccount" and not subject.get("namespace")
        if homeless and kind == "ClusterRoleBinding":
            yield ("subjects", index, "namespace"), "is required"


def frozen_fields(old: Json, new: Json) -> Iterator[tuple[Path, str]]:
    message = "cannot be changed; delete the object and create it again"
    sealed = ("data", "binaryData", "immutable") if old.get("immutable") else ()
    for field in (*_IMMUTABLE.get(old["kind"], ()), *sealed):
        if dig(old, *field.split(".")) != dig(new, *field.split(".")):
            yield tuple(field.split(".")), message
    if old["kind"] == "Pod" and _fixed_part(old["spec"]) != _fixed_part(new["spec"]):
        yield ("spec",), f"apart from its images, a Pod's spec {message}"


def _fixed_part(spec: Json) -> Json:
    kept = {key: value for key, value in spec.items() if key not in _MUTABLE_IN_POD}
    groups = ("containers", "initContainers")
    return kept | {group: [c | {"image": ""} for c in spec.get(group, ())] for group in groups}
