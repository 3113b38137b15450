"""Decides which rules apply to a resource, and whether their failures block it."""

import re
from dataclasses import dataclass

from nfrspec.api import Json, Ungraded
from nfrspec.plugins.kubernetes.model.objects import selects
from nfrspec.plugins.kyverno.results import Status
from nfrspec.plugins.kyverno.values import text, wildcard

REQUESTERS = ("subjects", "roles", "clusterRoles")
_VERSION = re.compile(r"v\d+((alpha|beta)\d+)?|\*")
_CLUSTER_SCOPED = re.compile(
    r"Cluster\w+|Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver"
    r"|(Storage|Priority|Ingress|Runtime)Class|\w+WebhookConfiguration|CertificateSigningRequest"
)


@dataclass(frozen=True)
class Request:
    """A resource that an ordinary user asks to create, or to put in place of another."""

    resource: Json
    namespace: Json | None  # the Namespace object, unless the resource is cluster-scoped
    former: Json | None = None

    @classmethod
    def of(cls, resource: Json, namespaces: dict[str, Json], former: Json | None) -> "Request":
        metadata = resource.get("metadata") or {}
        if not metadata.get("namespace") and _CLUSTER_SCOPED.fullmatch(resource["kind"]):
            return cls({**resource, "metadata": metadata}, None, former)
        name = metadata.get("namespace") or "default"
        known = namespaces.get(name, {}).get("metadata", {})
        labels = {**(known.get("labels") or {}), "kubernetes.io/metadata.name": name}
        return cls(
            {**resource, "metadata": {**metadata, "namespace": name}},
            {"metadata": {**known, "name": name, "labels": labels}},
            former,
        )

    @property
    def operation(self) -> str:
        return "UPDATE" if self.former else "CREATE"

    @property
    def name(self) -> str:
        metadata = self.resource["metadata"]
        return text(metadata.get("name") or metadata.get("generateName") or "")

    @property
    def namespace_name(self) -> str:
        return text(self.resource["metadata"].get("namespace") or "")

    @property
    def review(self) -> Json:
        """The variable `request`."""
        group, _, version = self.resource.get("apiVersion", "").rpartition("/")
        return {
            "operation": self.operation,
            "dryRun": False,
            "kind": {"group": group, "version": version, "kind": self.resource["kind"]},
            "name": self.name,
            "namespace": self.namespace_name,
            "object": self.resource,
            "oldObject": self.former,
        }


def filters_of(block: Json | None) -> list[Json]:
    """The filters of a `match` or an `exclude`, in either syntax."""
    return (block.get("any") or block.get("all") or [block]) if block else []


def parse_kind(selector: str) -> tuple[str, str, str, str]:
    """Read `[[group/]version/]Kind[/subresource]`."""
    parts = selector.split("/")
    *before, last = parts
    if len(parts) == 4 or (before and not _VERSION.fullmatch(before[-1])):
        *parts, subresource = parts
    elif before == ["*"] and last == last.lower():
        parts, subresource = ["*"], last
    else:
        parts[-1], _, subresource = last.partition(".")
    group, version, kind = ["*", "*", *parts][-3:]
    return group, version, kind, subresource


def applies(policy: Json, rule: Json, request: Request) -> bool:
    if policy["kind"] == "Policy":
        home = policy["metadata"].get("namespace") or "default"
        if home != request.namespace_name:
            return False
    return _selects(rule, "match", request) and not _selects(rule, "exclude", request)


def blocks(policy: Json, rule: Json, request: Request, status: Status) -> bool:
    """Whether admission refuses the resource. An error does so too, unless it is to be ignored."""
    spec, validate = policy["spec"], rule.get("validate", {})
    on_error = spec.get("webhookConfiguration", {}).get("failurePolicy", spec.get("failurePolicy"))
    refused = status == "fail" or (status == "error" and on_error != "Ignore")
    if not refused or spec.get("admission") is False:
        return False

    def overridden(overrides: list[Json]) -> str | None:
        return next((o.get("action") for o in overrides if _in_namespaces(o, request)), None)

    action = (
        overridden(validate.get("failureActionOverrides", []))
        or validate.get("failureAction")
        or overridden(spec.get("validationFailureActionOverrides", []))
        or spec.get("validationFailureAction")
    )
    return action in ("Enforce", "enforce")


def _selects(rule: Json, side: str, request: Request) -> bool:
    block = rule.get(side, {})
    quantifier = all if block.get("all") else any
    return quantifier(_passes(one, side, request) for one in filters_of(block))


def _passes(one: Json, side: str, request: Request) -> bool:
    wanted = one.get("resources", {})
    if not _describes(wanted, request):
        return False
    if by_requester := [key for key in REQUESTERS if one.get(key)]:
        if side == "match":
            raise Ungraded(f"match.{by_requester[0]} is not supported")
        # An ordinary user holds no named role, but is in the group of all users.
        names = [subject["name"] for subject in one.get("subjects", ())]
        return any(wildcard(name, "system:authenticated") for name in names)
    return any(value or value == {} for value in wanted.values())


def _describes(wanted: Json, request: Request) -> bool:
    metadata, actual = request.resource["metadata"], (*request.review["kind"].values(), "")
    kinds = wanted.get("kinds") or ["*"]
    names = wanted.get("names") or [wanted.get("name") or "*"]
    return (
        any(all(map(wildcard, parse_kind(kind), actual)) for kind in kinds)
        and any(wildcard(name, request.name) for name in names)
        and request.operation in (wanted.get("operations") or [request.operation])
        and _has_pairs(wanted.get("annotations", {}), metadata.get("annotations") or {})
        and _has_labels(wanted.get("selector", {}), metadata.get("labels") or {})
        and _in_namespaces(wanted, request)
    )


def _in_namespaces(wanted: Json, request: Request) -> bool:
    home = request.resource if request.resource["kind"] == "Namespace" else request.namespace
    metadata = home["metadata"] if home else {}
    names = wanted.get("namespaces") or ["*"]
    return any(wildcard(name, metadata.get("name", "")) for name in names) and _has_labels(
        wanted.get("namespaceSelector", {}), metadata.get("labels") or {}
    )


def _has_pairs(wanted: Json, actual: Json) -> bool:
    return all(
        any(wildcard(key, name) and wildcard(value, text(actual[name])) for name in actual)
        for key, value in wanted.items()
    )


def _has_labels(selector: Json, labels: Json) -> bool:
    """Unlike Kubernetes, Kyverno allows wildcards in `matchLabels`."""
    rest: Json = selector | {"matchLabels": {}}
    return _has_pairs(selector.get("matchLabels", {}), labels) and selects(rest, labels)
