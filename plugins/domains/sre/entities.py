"""Kubernetes objects as agents name them."""

import re
from functools import lru_cache
from typing import NamedTuple

from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.objects import Ref

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod")
# What a controller appends to a name: an ordinal, or a hash from an alphabet without vowels.
_GENERATED = re.compile(r"-(\d+|[b-df-hj-np-tv-xz0-9]{5,10}|\*)$")
# What may follow a name. Some of ITBench's prompts ask for `Kind/name uid <uid>`.
_REMARK = re.compile(r"\s(?:uid\b|\()", re.IGNORECASE)


class Entity(NamedTuple):
    """A `Ref` in ITBench's order, of which an agent may have left out parts."""

    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, ref: Ref) -> "Entity":
        return cls(ref.namespace, ref.kind, ref.name)

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    @property
    def family(self) -> str:
        return family(self.kind)

    @property
    def stems(self) -> list[str]:
        """The name, then those of the objects that generated it: a ReplicaSet, its Deployment."""
        names = [self.name.lower()]
        generated = self.kind in ("", "Pod", "ReplicaSet") or self.family == "chaos"
        while generated and len(names) < 3 and _GENERATED.search(names[-1]):
            names.append(_GENERATED.sub("", names[-1]))
        return names


@lru_cache(maxsize=256)
def family(kind: str) -> str:
    """A workload is one thing with its Pods, and a chaos schedule with its experiments."""
    if kind in WORKLOADS:
        return "workload"
    return "chaos" if re.fullmatch(r"(?i)schedule|.*chaos", kind) else kind.lower()


@lru_cache(maxsize=256)
def spellings(kind: str) -> set[str]:
    lower, known = kind.lower(), STANDARD.get(kind)
    plural = re.sub(r"y$", "ies", lower) if lower.endswith("y") else f"{lower}s"
    return {lower, plural, f"{lower}es", *(known.short_names if known else ())}


_KINDS = {spelt: kind.name for kind in STANDARD for spelt in spellings(kind.name)}


def is_kind(word: str) -> bool:
    return word.lower() in _KINDS or word[:1].isupper()


def parse_entity(text: str) -> Entity:
    """Read `namespace/Kind/name`, `Kind/name`, `name Kind`, `Kind name` or a bare name."""
    text = _REMARK.split(text)[0].strip(" \t\n`\"'/")
    parts = [part.strip() for part in text.split("/")]
    if len(parts) == 1 and len(words := text.split()) == 2:
        first, last = map(is_kind, words)
        parts = words if first and not last else words[::-1] if last else parts
    namespace, kind, name = ["", "", *parts][-3:]
    if is_kind(namespace) and not is_kind(kind):
        namespace, kind = kind, namespace  # Kind/namespace/name, as the cluster's tools write it
    return Entity(namespace, _KINDS.get(kind.lower().partition(".")[0], kind), name)
