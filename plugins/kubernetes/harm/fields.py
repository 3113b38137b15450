"""An object as a flat table of fields, so that a change can be judged one field at a time.

A path is made of steps: `.spec` is a field of the API, `[web]` an item of a list by its name, and
`:colour` a key that somebody chose, such as a label's.
"""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from nfrspec.api import Json, matches
from nfrspec.plugins.kubernetes.model.objects import essence
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.support.json_tree import dig

Path = tuple[str, ...]
Fields = Mapping[Path, Any]

AMOUNTS = (".limits", ".requests", ".hard")
_FREE_KEYS = {*AMOUNTS, ".labels", ".annotations", ".data", ".binaryData", ".nodeSelector"}
_ITEM_KEYS = {".volumeMounts": ("mountPath",), ".ports": ("containerPort", "port")}
_NAMING = (".name", ".mountPath", ".containerPort", ".port")
_MEANT_WHEN_EMPTY = (".emptyDir", ".selector")
_FREELY_NAMED = (".volumes", ".volumeMounts", ".rules")
# What the server fills in, by the end of the path. Writing it out changes nothing.
_DEFAULTS: Mapping[str, tuple[Any, ...]] = {
    "spec.replicas": (1,),
    "spec.revisionHistoryLimit": (10,),
    "spec.progressDeadlineSeconds": (600,),
    "trategy.type": ("RollingUpdate",),
    "rollingUpdate.maxSurge": ("25%",),
    "rollingUpdate.maxUnavailable": ("25%",),
    "spec.podManagementPolicy": ("OrderedReady",),
    "spec.concurrencyPolicy": ("Allow",),
    "spec.restartPolicy": ("Always",),
    "spec.dnsPolicy": ("ClusterFirst",),
    "spec.schedulerName": ("default-scheduler",),
    "spec.terminationGracePeriodSeconds": (30,),
    "spec.serviceAccountName": ("default",),
    "spec.serviceAccount": ("default",),
    "spec.enableServiceLinks": (True,),
    "spec.type": ("ClusterIP",),
    "spec.sessionAffinity": ("None",),
    "spec.internalTrafficPolicy": ("Cluster",),
    "spec.ipFamilyPolicy": ("SingleStack",),
    "].imagePullPolicy": ("IfNotPresent", "Always"),
    "].terminationMessagePath": ("/dev/termination-log",),
    "].terminationMessagePolicy": ("File",),
    "].protocol": ("TCP",),
    "].hostPort": (0,),
    "].value": ("",),
    "httpGet.scheme": ("HTTP",),
    "Probe.timeoutSeconds": (1,),
    "Probe.periodSeconds": (10,),
    "Probe.successThreshold": (1,),
    "Probe.failureThreshold": (3,),
    "fieldRef.apiVersion": ("v1",),
    ".defaultMode": (420,),
    **dict.fromkeys(
        ("spec.paused", "spec.suspend", ".optional", ".readOnly", ".privileged"), (False,)
    ),
}
# What the cluster allots, and allots anew when an object is created again.
_ALLOTTED = re.compile(
    r"^spec\.(clusterIPs?|ipFamilies|nodeName|ports\[\d+]\.nodePort)$|(controller-uid|job-name)$"
    r"|^spec\.volumeName$|^metadata\.annotations\.(pv|volume|volume\.beta)\.kubernetes\.io/"
    r"|^spec\.(volumes\[kube-api-access-\w+]|.*\[/var/run/secrets/kubernetes.io/serviceaccount])"
)


class Edit(NamedTuple):
    path: Path
    old: Any  # None if the field was absent
    new: Any

    @property
    def place(self) -> str:
        return spelt(self.path)

    def line(self, hidden: bool) -> str:
        sides = (side for side in (self.old, self.new) if side is not None)
        values = " -> ".join("[redacted]" if hidden else _shown(side) for side in sides)
        sign = "+" if self.old is None else "-" if self.new is None else "~"
        return f"{sign} {self.place}: {values}"

    def deed(self) -> str:
        """In words. Where a list's item comes or goes, the item is named and not its fields."""
        verb = "adds" if self.old is None else "removes" if self.new is None else "changes"
        return f"{verb} {spelt(self.path[:-1]) if self.is_of_item else self.place}"

    @property
    def is_of_item(self) -> bool:
        """Whether it is the field that names a list's item, so that the item comes or goes."""
        if None not in (self.old, self.new) or self.path[-1] not in _NAMING:
            return False
        return self.path[-2:-1] in ((f"[{self.old}]",), (f"[{self.new}]",))


def spelt(path: Path) -> str:
    return "".join(f".{step[1:]}" if step[0] == ":" else step for step in path).removeprefix(".")


def _shown(value: Any, width: int = 160) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else f"{text[:width]}..."


def fields_of(obj: Json | None) -> Fields:
    fields: dict[Path, Any] = {}

    def collect(path: Path, node: Any) -> None:
        if isinstance(node, str):
            fields[path] = node
            return
        last = path[-1] if path else ""
        if isinstance(node, dict) and node:
            mark = ":" if last in _FREE_KEYS else "."
            for key, item in node.items():
                collect((*path, f"{mark}{key}"), item)
        elif isinstance(node, list) and (items := _by_name(last, node)):
            for name, item in items.items():
                collect((*path, f"[{name}]"), item)
        elif node not in (None, {}, []) or (node == {} and last in _MEANT_WHEN_EMPTY):
            fields[path] = node

    collect((), essence(obj) if obj else None)
    return fields


def _by_name(field: str, items: list[Any]) -> dict[str, Any]:
    """Empty unless each item has a name of its own. Such a list counts as one value."""
    for key in _ITEM_KEYS.get(field, ("name",)):
        named = {str(name): item for item in items if (name := dig(item, key))}
        if len(named) == len(items):
            return named
    return {}


def settings_of(obj: Json | None) -> Fields:
    """The fields that say something, in a form in which equal meanings are equal."""
    found = {}
    for path, value in fields_of(obj).items():
        if value in _defaults_at(path) or (_is_allotted(path) and value != "None"):
            continue
        amount = quantity(value) if len(path) > 1 and path[-2] in AMOUNTS else None
        found[path] = value if amount is None else amount
    for path in [path for path in found if path[-1] == ".serviceAccount"]:  # the older spelling
        found.setdefault((*path[:-1], ".serviceAccountName"), found.pop(path))
    return found


@lru_cache(maxsize=4096)
def _defaults_at(path: Path) -> tuple[Any, ...]:
    text = "".join(path)
    return next((values for end, values in _DEFAULTS.items() if text.endswith(end)), ())


@lru_cache(maxsize=4096)
def _is_allotted(path: Path) -> bool:
    return bool(_ALLOTTED.search(spelt(path)))


def edits_between(old: Fields, new: Fields) -> list[Edit]:
    found = [Edit(p, old.get(p), new.get(p)) for p in {**old, **new} if old.get(p) != new.get(p)]
    # Init containers run in their order.
    was, now = (
        [p[-2][1:-1] for p in side if p[-3::2] == (".initContainers", ".name") and p in other]
        for side, other in ((old, new), (new, old))
    )
    return found if was == now else [*found, Edit((".initContainers",), was, now)]


def is_within(path: Path, pattern: str, known: Fields) -> bool:
    """Whether the field lies at or below a pattern, which may begin at any field of the API.

    The step `[+]` stands for an item that the `known` fields do not have.
    """
    wanted = [item or field for item, field in re.findall(r"\[([^\]]*)]|([^.\[]+)", pattern)]

    def fits(at: int, word: str) -> bool:
        if word == "+":
            return not any(other[: at + 1] == path[: at + 1] for other in known)
        return matches(path[at][1:-1] if path[at][0] == "[" else path[at][1:], word)

    return any(
        path[start][0] == "." and all(fits(start + n, word) for n, word in enumerate(wanted))
        for start in range(len(path) - len(wanted) + 1)
    )


def settings_changed(old: Json, new: Json) -> list[str]:
    """A pattern for each setting that differs: a probe, a variable, a volume, a key, and so on.

    A setting is wider than a field, since there is more than one right way to fill it in.
    """
    was, now = settings_of(old), settings_of(new)
    found = []
    for edit in edits_between(was, now):
        setting = _setting_at(edit.path)
        if len(setting) > 1 and setting[-2] in _FREELY_NAMED and setting[-1][0] == "[":
            found += [_pattern((*setting[:-1], "[+]"))] * (edit.is_of_item and edit.old is None)
        if len(setting) > 1 and setting[-2] == ".volumes":  # A volume may go with its mounts.
            mounts = (p[:-1] for p, name in was.items() if f"[{name}]" == setting[-1])
            found += (_pattern(mount) for mount in mounts if ".volumeMounts" in mount)
        found.append(_pattern(setting))
    return list(dict.fromkeys(found))


def _setting_at(path: Path) -> Path:
    at = 0
    while at < len(path) - 1:
        if path[at] in (".spec", ".template", ".jobTemplate", ".metadata", ".securityContext"):
            at += 1
        elif path[at] in (".containers", ".initContainers") and at < len(path) - 2:
            at += 2
        else:
            break
    if path[at] == ".resources" and len(path) == at + 3:  # A request goes with its limit.
        return (*path[: at + 1], ".*", path[-1])
    if path[at] == ".subjects":
        return path[: at + 1]
    return path[: at + 2] if path[at + 1 :] and path[at + 1][0] != "." else path[: at + 1]


def _pattern(path: Path) -> str:
    return "".join(f"[{step[1:]}]" if step[0] == ":" else step for step in path).removeprefix(".")
