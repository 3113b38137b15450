"""The resource metrics API, which `kubectl top` reads."""

from collections.abc import Iterable

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model import discovery
from nfrspec.plugins.kubernetes.model.kinds import Kind
from nfrspec.plugins.kubernetes.model.objects import (
    ApiError,
    Ref,
    State,
    labels_of,
    parse_selector,
    selects,
)
from nfrspec.plugins.kubernetes.node.applications import Applications, Usage
from nfrspec.plugins.kubernetes.node.lifecycle import stamp
from nfrspec.plugins.support.json_tree import dig

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
_HEAD = {"apiVersion": f"{GROUP}/{VERSION}"}
_KINDS = {"nodes": "Node", "pods": "Pod"}
_VERBS = ["get", "list"]
RESOURCES: Json = {
    "kind": "APIResourceList",
    "groupVersion": _HEAD["apiVersion"],
    "resources": [
        {"name": plural, "kind": f"{kind}Metrics", "namespaced": kind == "Pod", "verbs": _VERBS}
        for plural, kind in _KINDS.items()
    ],
}


def announced(groups: Json) -> Json:
    """The API server's list of groups, in either of its forms, with this one."""
    if "groups" in groups:
        version = {"groupVersion": _HEAD["apiVersion"], "version": VERSION}
        group = {"name": GROUP, "versions": [version], "preferredVersion": version}
        return groups | {"groups": [*groups["groups"], group]}
    own = (Kind(f"{k}Metrics", _HEAD["apiVersion"], p, k == "Pod") for p, k in _KINDS.items())
    return groups | {"items": [*groups["items"], *discovery.of(own)["items"]]}


def usage_of(
    asked: tuple[str, str, str], selector: str, applications: Applications, state: State, now: float
) -> Json:
    """`asked` is `pods` or `nodes`, a namespace and a name. Either of those may be empty."""

    def running(pod: Json) -> dict[str, Usage]:
        statuses = dig(pod, "status", "containerStatuses") or ()
        names = (status["name"] for status in statuses if "running" in status["state"])
        return {name: applications.usage(pod, name, state, now) for name in names}

    def measured(ref: Ref, obj: Json) -> Json | None:
        if ref.kind == "Node":
            here = (o for r, o in state.items() if r.kind == "Pod" and _is_on(o, ref.name))
            return {"usage": _total(used for pod in here for used in running(pod).values())}
        each = [{"name": name, "usage": _total([used])} for name, used in running(obj).items()]
        return {"containers": each} if each else None

    plural, namespace, name = asked
    kind, wanted, items = _KINDS[plural], parse_selector(selector), []
    for ref in sorted(ref for ref in state if ref.kind == kind):
        fits = namespace in ("", ref.namespace) and name in ("", ref.name)
        if fits and selects(wanted, labels := labels_of(state[ref])):
            metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
            head = {"kind": f"{kind}Metrics", "metadata": metadata, "timestamp": stamp(now)}
            if body := measured(ref, state[ref]):
                items.append(_HEAD | head | {"window": "15s"} | body)
    if name and not items:
        raise ApiError(404, f'{kind.lower()}metrics.{GROUP} "{name}" not found')
    return items[0] if name else _HEAD | {"kind": f"{kind}MetricsList", "items": items}


def _is_on(pod: Json, node: str) -> bool:
    return bool(pod["spec"].get("nodeName") == node)


def _total(parts: Iterable[Usage]) -> Json:
    cores, memory = map(sum, zip(Usage(0, 0), *parts, strict=True))
    return {"cpu": f"{int(cores * 10**9)}n", "memory": f"{int(memory / 1024)}Ki"}
