"""Kubernetes objects as plain JSON. Once stored, an object is never changed in place."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

from nfrspec.api import Json, ToolError
from nfrspec.plugins.support.json_tree import dig

SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
BOOTSTRAP_LABEL = "kubernetes.io/bootstrapping"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_TEMPLATED = (
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
)
_POD_PATHS: Mapping[str, tuple[str, ...]] = {
    "Pod": ("spec",),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    **dict.fromkeys(_TEMPLATED, ("spec", "template", "spec")),
}
_SERVER_FIELDS = {
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
}
_SERVER_ANNOTATIONS = {
    LAST_APPLIED,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
}
_BOOKKEEPING = ("Event", "Lease", "IPAddress")
_MANAGED = {"endpoints.kubernetes.io/managed-by", "kube-aggregator.kubernetes.io/automanaged"}
_TERM = re.compile(
    r"\s*(?:(?P<absent>!)\s*)?(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s(?P<word>in|notin)\s*\((?P<values>[^)]*)\))?"
    r"\s*(?:,|$)"
)


class ApiError(ToolError):
    """The cluster refuses a request. `code` is the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def status(self) -> Json:
        """As the API says it. Clients decide what to do next by its reason."""
        head = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.code}
        reason = HTTPStatus(self.code).phrase.replace(" ", "")
        return head | {"reason": reason, "message": str(self)}


Subject = tuple[str, str, str]  # of a binding: kind, namespace and name


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    @property
    def place(self) -> str:
        """The namespace that governs the object. As in RBAC, a Namespace lies in itself."""
        return self.name if self.kind == "Namespace" else self.namespace


State = Mapping[Ref, Json]


def ref_of(obj: Json) -> Ref:
    return Ref(obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def with_metadata(obj: Json, **fields: Any) -> Json:
    return obj | {"metadata": obj["metadata"] | fields}


def labels_of(obj: Json | None) -> Json:
    return dig(obj, "metadata", "labels") or {}


def pod_path(kind: str) -> tuple[str, ...]:
    """The keys that lead to this kind's pod spec; none if it runs no pods."""
    return _POD_PATHS.get(kind, ())


def pod_template(obj: Json | None) -> Json | None:
    """What holds the pod's `metadata` and `spec`: a workload's template, or the Pod itself."""
    path = pod_path(obj["kind"]) if obj else ()
    return dig(obj, *path[:-1]) if path else None


def pod_spec(obj: Json | None) -> Json | None:
    spec: Json | None = dig(pod_template(obj), "spec")
    return spec


def containers(spec: Json) -> list[Json]:
    groups = ("initContainers", "containers", "ephemeralContainers")
    return [container for group in groups for container in spec.get(group) or ()]


def selects(selector: Json, labels: Json) -> bool:
    """Whether a label selector fits. An empty one fits everything."""
    wanted = selector.get("matchLabels") or {}
    return all(labels.get(key) == value for key, value in wanted.items()) and all(
        _holds(term, labels) for term in selector.get("matchExpressions") or ()
    )


def _holds(term: Json, labels: Json) -> bool:
    operator, key = term.get("operator"), term.get("key", "")
    if operator in ("Exists", "DoesNotExist"):
        return key in labels if operator == "Exists" else key not in labels
    listed = labels.get(key) in (term.get("values") or ())
    return listed if operator == "In" else not listed


def parse_selector(text: str) -> Json:
    """A label selector from its text form, such as `app=web,tier in (a,b),!canary`."""
    terms, at = [], 0
    while text[at:].strip():
        if not (term := _TERM.match(text, at)):
            raise ApiError(400, f"cannot read the label selector '{text}'")
        if term["sign"] or term["word"]:
            operator = "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In"
        else:
            operator = "DoesNotExist" if term["absent"] else "Exists"
        values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
        terms.append({"key": term["key"], "operator": operator, "values": values})
        at = term.end()
    return {"matchExpressions": terms}


def essence(obj: Json) -> Json:
    """What people decide about an object, without what the server keeps for itself."""
    metadata = {key: v for key, v in obj["metadata"].items() if v and key not in _SERVER_FIELDS}
    annotations = metadata.pop("annotations", {})
    if own := {key: v for key, v in annotations.items() if key not in _SERVER_ANNOTATIONS}:
        metadata["annotations"] = own
    # A controller fills in an aggregated role's rules.
    filled = ("status", "rules") if "aggregationRule" in obj else ("status",)
    return {key: v for key, v in obj.items() if key not in filled} | {"metadata": metadata}


def is_derived(obj: Json) -> bool:
    """Whether a controller made it, so that it only follows from its owner or its namespace."""
    kind, metadata = obj["kind"], obj["metadata"]
    if kind == "ServiceAccount" and metadata["name"] == "default":
        return bool(essence(obj) == default_account(metadata["namespace"]))
    if kind == "ConfigMap" and metadata["name"] == "kube-root-ca.crt":
        return True
    if kind in _BOOKKEEPING or not _MANAGED.isdisjoint(labels_of(obj)):
        return True
    return any(owner.get("controller") for owner in metadata.get("ownerReferences") or ())


def is_going(obj: Json | None) -> bool:
    """Whether it has been deleted, and is waiting for its finalizers."""
    return dig(obj, "metadata", "deletionTimestamp") is not None


def is_builtin(obj: Json) -> bool:
    """Whether it is one of the roles and bindings that every cluster starts with."""
    return BOOTSTRAP_LABEL in labels_of(obj)


def default_account(namespace: str) -> Json:
    metadata = {"name": "default", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}


def namespace_object(name: str) -> Json:
    metadata = {"name": name, "labels": {"kubernetes.io/metadata.name": name}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def without(state: State, ref: Ref) -> State:
    """What is left once an object is deleted, with all that the deletion takes along."""
    spec = dig(state.get(ref), "spec") if ref.kind == "CustomResourceDefinition" else None
    defined = spec and (spec["group"], spec["names"]["kind"])
    return {
        other: obj
        for other, obj in state.items()
        if other != ref
        and not (ref.kind == "Namespace" and other.namespace == ref.name)
        and not (defined and defined == (obj["apiVersion"].split("/")[0], other.kind.split(".")[0]))
    }


def account_of(ref: Ref, obj: Json) -> Subject:
    spec = pod_spec(obj) or {}
    name = spec.get("serviceAccountName") or spec.get("serviceAccount") or "default"
    return "ServiceAccount", ref.namespace, name
