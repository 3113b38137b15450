"""ITBench's SRE ground truth, in its flat, wrapped and v2 shapes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfrspec.api import InputError, Json, Problem, Problems, check, problem_at, read_yaml
from nfrspec.plugins.domains.sre.entities import Entity, family, parse_entity

_TEXT = {"type": ["string", "null"]}


def _list_of(item: Json) -> Json:
    return {"type": ["array", "null"], "items": item}


def _mapping(*required: str, **properties: Json) -> Json:
    known = {key: {"type": "string"} for key in required} | properties
    return {"type": "object", "properties": known, "required": list(required)}


_SHAPE = _mapping(
    groups=_list_of(
        _mapping(
            "id",
            "kind",
            name=_TEXT,
            namespace=_TEXT,
            filter=_list_of({"type": "string"}) | {"type": ["array", "string", "null"]},
            root_cause={"type": ["boolean", "null"]},
        )
    ),
    aliases=_list_of(_list_of({"type": "string"})),
    propagations=_list_of(_mapping(source=_TEXT, target=_TEXT)),
    alerts=_list_of(_mapping(group_id=_TEXT)),
    fault=_list_of(_mapping(entity=_mapping(group_id=_TEXT))),
    entities=_list_of(_mapping("kind", "metadata", metadata=_mapping("name", namespace=_TEXT))),
)


@dataclass(frozen=True)
class Group:
    """Some objects of one kind, given by their name or by patterns for it."""

    id: str
    kind: str
    namespace: str = ""
    name: str = ""
    filters: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(Entity(self.namespace, self.kind, self.name or " or ".join(self.filters)))

    def holds(self, entity: Entity) -> bool:
        placed = entity.namespace.lower() in ("", self.namespace.lower()) or not self.namespace
        return (
            entity.family == family(self.kind)
            and (placed or self.kind == "Namespace")
            and self.names(entity)
        )

    def names(self, entity: Entity) -> bool:
        return any(
            stem == self.name.lower() or any(_fits(pattern, stem) for pattern in self.filters)
            for stem in entity.stems
        )


def _fits(pattern: str, stem: str) -> bool:
    """`frontend-.*` is the workload frontend with its Pods, and never frontend-proxy."""
    if pattern.startswith(".*"):
        return re.match(pattern, stem, re.IGNORECASE) is not None
    return re.fullmatch(re.sub(r"(?<!\\)-\.?\*$", "", pattern), stem, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Label:
    """`roots` holds each root cause with its aliases. A healthy system has none."""

    roots: Sequence[Sequence[Group]] = ()
    links: Sequence[tuple[Group, Group]] = ()  # how the fault spreads
    difficulty: str = ""
    blank: bool = False  # its authors named no root cause, though something is wrong

    def __str__(self) -> str:
        return "; ".join(" = ".join(map(str, root)) for root in self.roots) or "no fault"


def read_label(path: Path, warnings: list[Problem]) -> Label:
    return parse_label(read_yaml(path, repeats=warnings), warnings)


def parse_label(document: Any, warnings: list[Problem]) -> Label:
    """What is odd but usable is added to `warnings`; the rest raises `InputError`."""
    wrapped = isinstance(document, dict) and isinstance(document.get("spec"), dict)
    body = document["spec"] if wrapped else document
    Problems(check(body, _SHAPE)).raise_if_any()
    entries = body.get("groups") or []
    groups = [_group(entry, warnings) for entry in entries]
    roots = [group for group, entry in zip(groups, entries, strict=True) if entry.get("root_cause")]
    roots += [_entity(entry) for entry in body.get("entities") or ()]
    if "groups" not in body and "entities" not in body:
        raise InputError(problem_at(body, None, "an SRE label has `groups` or `entities`"))
    if not roots:
        message = "this label names no root cause, so no diagnosis can be graded"
        warnings.append(problem_at(body, "groups", message))
    by_id = {group.id: group for group in groups}
    _warn_of_ids(body, groups, warnings)
    aliases = [set(alias or ()) for alias in body.get("aliases") or ()]
    causes: list[list[Group]] = []
    for root in roots:
        if not any(root in cause for cause in causes):
            same = _joined(root.id, aliases)
            causes.append([root, *(g for g in groups if g.id in same and g != root)])
    ends = ((link.get("source"), link.get("target")) for link in body.get("propagations") or ())
    links = [(by_id[a], by_id[b]) for a, b in ends if a in by_id and b in by_id]
    return Label(causes, links, str(body.get("complexity") or ""), blank=not roots)


def _group(entry: Json, warnings: list[Problem]) -> Group:
    given, filters = entry.get("filter") or [], []
    for pattern in [given] if isinstance(given, str) else given:
        try:
            re.compile(pattern)
        except re.error:
            wildcard = not pattern.strip("*.")
            reading = "any name" if wildcard else "plain text"
            message = f"the filter '{pattern}' is not a valid regex; it is read as {reading}"
            warnings.append(problem_at(entry, "filter", message))
            pattern = ".*" if wildcard else re.escape(pattern)
        filters.append(pattern)
    name = entry.get("name") or ""
    if not name and not filters:
        name = entry["id"]
        message = f"the group '{name}' has no name or filter; its id is used as its name"
        warnings.append(problem_at(entry, "id", message))
    kind = parse_entity(f"{entry['kind']}/x").kind
    return Group(entry["id"], kind, entry.get("namespace") or "", name, tuple(filters))


def _entity(entry: Json) -> Group:
    kind, name = entry["kind"], entry["metadata"]["name"]
    return Group(f"{kind}/{name}", kind, entry["metadata"].get("namespace") or "", name)


def _joined(start: str, aliases: list[set[str]]) -> set[str]:
    same = {start}
    for _ in aliases:
        same = same.union(*(alias for alias in aliases if alias & same))
    return same


def _warn_of_ids(body: Json, groups: list[Group], warnings: list[Problem]) -> None:
    ids = [group.id for group in groups]
    for index, name in enumerate(ids):
        if name in ids[:index]:
            warnings.append(problem_at(body["groups"], index, f"a second group is named '{name}'"))
    cited: list[tuple[Any, Any]]
    cited = [(link, end) for link in body.get("propagations") or () for end in ("source", "target")]
    cited += [(alert, "group_id") for alert in body.get("alerts") or ()]
    cited += [(fault.get("entity", {}), "group_id") for fault in body.get("fault") or ()]
    cited += [(a, n) for a in body.get("aliases") or () for n in range(len(a or ()))]
    seen = {None, *ids}
    for node, key in cited:
        if (name := node[key] if isinstance(node, list) else node.get(key)) not in seen:
            seen.add(name)
            message = f"the group '{name}' is not defined, so is ignored"
            warnings.append(problem_at(node, key, message))
