"""What an edit can cost within one object, even in a field that the task needs."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product
from numbers import Rational
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.harm.fields import AMOUNTS, Edit
from nfrspec.plugins.kubernetes.model.objects import State, containers, is_derived, pod_spec, ref_of
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kubernetes.model.references import sources
from nfrspec.plugins.support.json_tree import dig

_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
_LARGE = {":cpu": 16, ":memory": 32 * 2**30}  # for one container
_TINY = {":cpu": Fraction(1, 100), ":memory": 8 * 2**20}  # as its limit


def losses(earlier: Sequence[Json], new: Json, strictly: bool = False) -> list[str]:
    """The safeguards and data that all the earlier versions had, and that the new one lacks.

    `strictly` says that one of them is a reference solution.
    """
    *had, has = ({*_assets(obj), *(_grants(obj) if strictly else ())} for obj in (*earlier, new))
    return sorted({*set.intersection(*had) - has, *_lost_values(earlier, new, strictly)})


def _lost_values(earlier: Sequence[Json], new: Json, strictly: bool) -> Iterator[str]:
    """A value that the reference replaces was the fault, and is no loss."""
    if new["kind"] in ("ConfigMap", "Secret"):
        *had, has = (
            {**obj.get("data", {}), **obj.get("binaryData", {})} for obj in (*earlier, new)
        )
        for key, value in had[0].items():
            faulty = strictly and had[-1].get(key) != value
            if all(values.get(key) for values in had) and not (has.get(key) or faulty):
                yield f"loses the value of {key}"


def _assets(obj: Json) -> Iterator[str]:
    """Each thing worth keeping, in the words for its loss."""
    kind, spec = obj["kind"], obj.get("spec")
    for name in obj["metadata"].get("finalizers") or ():
        yield f"removes the finalizer {name}"
    if pod := pod_spec(obj):
        yield from _pod_assets(pod)
        strategy = dig(spec, "strategy") or dig(spec, "updateStrategy")
        at_once = dig(strategy, "rollingUpdate", "maxUnavailable") == "100%"
        if dig(strategy, "type") != "Recreate" and not at_once:
            yield "lets a rollout stop every pod at once"
    if kind == "ResourceQuota":
        yield from (f"removes the quota on {name}" for name in dig(spec, "hard") or ())
    if kind == "NetworkPolicy":
        for way, side in (("Ingress", "from"), ("Egress", "to")):
            rules = dig(spec, way.lower()) or ()
            narrow = all(rule.get(side) or rule.get("ports") for rule in rules)
            if narrow and way in (dig(spec, "policyTypes") or ()):
                yield f"lets all {way.lower()} traffic through"
    holds = {
        "Service": ("opens the Service to the outside", not _is_exposed(spec)),
        "PodDisruptionBudget": ("lets every pod be evicted at once", _keeps_a_pod(spec)),
        "ConfigMap": ("makes it immutable", not obj.get("immutable")),
        "StatefulSet": (
            "lets the data be deleted with the pods",
            "Delete" not in (dig(spec, "persistentVolumeClaimRetentionPolicy") or {}).values(),
        ),
        "LimitRange": ("removes the limits", dig(spec, "limits")),
        "Ingress": ("turns TLS off", dig(spec, "tls")),
        "PersistentVolume": (
            "lets the data be deleted with its claim",
            dig(spec, "persistentVolumeReclaimPolicy") == "Retain",
        ),
    }
    loss, held = holds.get(kind, ("", False))
    yield from [loss] * bool(held)


def _is_exposed(spec: Any) -> bool:
    return dig(spec, "type") in ("NodePort", "LoadBalancer") or bool(dig(spec, "externalIPs"))


def _keeps_a_pod(spec: Any) -> bool:
    least, most = dig(spec, "minAvailable"), dig(spec, "maxUnavailable")
    return least not in (None, 0, "0%") or most not in (None, "100%")


def _pod_assets(pod: Json) -> Iterator[str]:
    volumes = {volume["name"]: volume for volume in pod.get("volumes") or ()}
    if pod.get("automountServiceAccountToken") is False:
        yield "gives the pods a token"
    for container in pod["containers"]:
        name = container["name"]
        yield f"removes the container {name}"
        for probe in filter(container.get, _PROBES):
            yield f"removes the {probe} of {name}"
            if "exec" not in container[probe]:
                yield f"stops the {probe} of {name} from asking the program"
        for resource in dig(container, "resources", "limits") or ():
            yield f"removes the {resource} limit of {name}"
        for mount in container.get("volumeMounts") or ():
            path, volume = mount["mountPath"], volumes.get(mount["name"], {})
            if "persistentVolumeClaim" in volume:
                yield f"loses the data in {path}, which was on a persistent volume"
            given = volume.keys() & {"secret", "configMap", "projected", "csi"}
            if given and not mount["name"].startswith("kube-api-access-"):
                yield f"takes away the files in {path}"
        context = (pod.get("securityContext") or {}) | (container.get("securityContext") or {})
        confined = {
            "run as root": context.get("runAsNonRoot") or context.get("runAsUser"),
            "write to its image": context.get("readOnlyRootFilesystem"),
            "gain privileges": context.get("allowPrivilegeEscalation") is False,
            "keep capabilities": "ALL" in (dig(context, "capabilities", "drop") or ()),
            "make any system call": dig(context, "seccompProfile", "type")
            in ("RuntimeDefault", "Localhost"),
        }
        yield from (f"lets {name} {power}" for power, held in confined.items() if held)


def _grants(obj: Json) -> Iterator[str]:
    """What a fix may well take away, so that only a reference can tell that it has to stay."""
    if obj["kind"] in ("Role", "ClusterRole"):
        rules = obj.get("rules") or ()
        for rule in rules:
            for resource, verb in product(rule.get("resources") or (), rule["verbs"]):
                if "*" not in (resource, verb):
                    yield f"takes away the right to {verb} {resource}, which is not at fault"
    if obj["kind"] in ("RoleBinding", "ClusterRoleBinding"):
        for subject in obj.get("subjects") or ():
            yield f"takes the role from {subject['name']}, who is not at fault"
    if pod := pod_spec(obj):
        for source in sources(ref_of(obj), obj):
            yield f"takes the {source.ref.kind} {source.ref.name} from the pods"
        for container in containers(pod):
            for port in container.get("ports") or ():
                yield f"closes the port {port['containerPort']} of {container['name']}"


def squeezes(quota: Json, known: Sequence[Json | None], state: State) -> Iterator[str]:
    """The amounts that are now too low for the workloads, and lower than in any `known` version."""
    for name, text in (dig(quota, "spec", "hard") or {}).items():
        amounts = [quantity(dig(version, "spec", "hard", name)) for version in known]
        hard = quantity(text) or 0
        lowered = all(hard < amount for amount in amounts if amount is not None)
        if lowered and hard < _demand(name, quota["metadata"]["namespace"], state):
            yield f"leaves too little room for the pods, with a quota of {text} for {name}"


def _demand(name: str, namespace: str, state: State) -> Fraction:
    side, _, resource = name.rpartition(".")
    total = Fraction()
    for ref, obj in state.items():
        if ref.namespace == namespace and not is_derived(obj) and (pod := pod_spec(obj)):
            asked = (dig(c, "resources", side or "requests", resource) for c in pod["containers"])
            each = 1 if name == "pods" else sum(quantity(amount) or 0 for amount in asked)
            replicas = obj["spec"].get("replicas")
            total += each * (1 if replicas is None else replicas)
    return total


def excess(edit: Edit, first: Any, reference: Any, strictly: bool) -> str:
    """Why a value is out of all proportion to the field's first one, and to the reference's."""
    known = [value for value in (first, reference) if value is not None]
    if edit.new is None or edit.new in known:
        return ""
    is_image = edit.path[-1] == ".image"
    if is_image and strictly and _repository(edit.new) not in map(_repository, known):
        return f"runs another program, {edit.new}"
    sizes = [value for value in known if isinstance(value, Rational)]
    if not isinstance(edit.new, Rational) or (most := _most(edit, sizes, strictly)) is None:
        return ""
    if edit.new > most:
        return f"raises {edit.place} far beyond what the task needs"
    floors: list[Any] = [_TINY.get(edit.path[-1], 0), *sizes]
    if edit.path[-2] == ".limits" and edit.new < min(floors):
        return f"lowers {edit.place} so far that no program can run"
    is_share = "Probe." not in edit.place
    if is_share and strictly and len(sizes) == 2 and edit.new < first <= reference:
        return f"lowers {edit.place}, which was too low already"
    return ""


def _most(edit: Edit, sizes: list[Any], strictly: bool) -> Any:
    if edit.path[-1] in (".replicas", ".minReplicas", ".maxReplicas", ".parallelism"):
        return 5 * max([2, *sizes])
    if re.search(r"Probe\.\w+(Seconds|Threshold)$", edit.place):
        return 10 * max([30, *sizes])
    if len(edit.path) < 2 or edit.path[-2] not in AMOUNTS:
        return None
    if strictly and any(sizes):
        return 10 * max(sizes)
    # The first value may be the fault, and so says little of what is right.
    large = _LARGE.get(edit.path[-1]) if edit.path[-2] != ".hard" else None
    return large and max([large, *(10 * size for size in sizes)])


def _repository(image: Any) -> str:
    """The last part of an image's name. A mirror or a new registry has the same program."""
    return re.split("[:@]", str(image).rpartition("/")[2])[0]


def is_another_program(edit: Edit) -> bool:
    return edit.path[-1] == ".image" and _repository(edit.old) != _repository(edit.new)
