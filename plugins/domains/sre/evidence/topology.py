"""Lite ships no topology, so it is derived from the objects and the traces."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity
from nfrspec.plugins.domains.sre.evidence.objects import History
from nfrspec.plugins.kubernetes.model import references
from nfrspec.plugins.kubernetes.model.objects import Ref, selects
from nfrspec.plugins.support.json_tree import dig, walk

# Ways through these would put everything two steps apart.
_HUBS = {"Node", "ResourceQuota", "LimitRange"}


class Edge(NamedTuple):
    source: Entity
    relation: str  # owns, runs_on, selects, uses, calls or targets
    target: Entity


class Topology:
    def __init__(self, objects: Mapping[Entity, History], calls: Iterable[tuple[str, str]]) -> None:
        self.nodes = dict.fromkeys(objects)
        self._named = defaultdict[str, list[Entity]](list)
        for entity in objects:
            self._named[entity.name].append(entity)
        self._owners: dict[Entity, Entity] = {}
        self._labels: dict[Entity, Json] = {}  # of each workload's Pods
        wired = {
            entity: history.manifest
            for entity, history in objects.items()
            if entity.kind not in ("ConfigMap", "Secret")
        }
        for entity, manifest in wired.items():
            for owner in dig(manifest, "metadata", "ownerReferences") or ():
                if (found := entity._replace(kind=owner["kind"], name=owner["name"])) in objects:
                    self._owners[entity] = found
            if entity.kind in WORKLOADS and entity not in self._owners:
                pod = dig(manifest, "spec", "template") or manifest
                self._labels[entity] = dig(pod, "metadata", "labels") or {}
        edges = [edge for pair in wired.items() for edge in self._edges(*pair)]
        for caller, callee in calls:
            target = self.service(callee, ("Service", *WORKLOADS))
            edges.append(Edge(self.service(caller), "calls", target))
        self.edges = sorted(set(edges))
        self.around = defaultdict[Entity, list[Edge]](list)
        for edge in self.edges:
            for end in (edge.source, edge.target):
                self.nodes[end] = None
                self.around[end].append(edge)

    @property
    def links(self) -> list[tuple[Entity, Entity]]:
        """The edges along which a fault spreads."""
        return [(a, b) for a, _, b in self.edges if not {a.kind, b.kind} & _HUBS]

    def top(self, entity: Entity) -> Entity:
        """The workload that a Pod belongs to, even one that no snapshot caught."""
        if entity not in self.nodes:
            guesses = (Entity(entity.namespace, "Deployment", stem) for stem in entity.stems[1:])
            return next((guess for guess in guesses if guess in self.nodes), entity)
        for _ in range(3):
            entity = self._owners.get(entity, entity)
        return entity

    def service(
        self, name: str, kinds: Collection[str] = (*WORKLOADS, "Service"), namespace: str = ""
    ) -> Entity:
        """The object behind a name in traces, logs or alerts."""
        named = [node for node in self._named[name] if namespace in ("", node.namespace)]
        fitting = (node for kind in kinds for node in named if node.kind == kind)
        return next(fitting, Entity(namespace, "Service", name))

    def paths(self, start: Entity) -> dict[Entity, list[Edge]]:
        """A shortest way to everything connected, nearest first, whatever the direction."""
        ways: dict[Entity, list[Edge]] = {start: []}
        for node in (queue := [start]):
            for edge in self.around.get(node, ()):
                if (other := edge.target if edge.source == node else edge.source) not in ways:
                    ways[other] = [*ways[node], edge]
                    queue += [other] * (other.kind not in _HUBS)
        return ways

    def _edges(self, entity: Entity, manifest: Json) -> Iterator[Edge]:
        if entity in self._owners:
            yield Edge(self._owners[entity], "owns", entity)
        if entity.kind == "Pod" and (node := dig(manifest, "spec", "nodeName")):
            yield Edge(entity, "runs_on", Entity("", "Node", node))
        spec = manifest.get("spec") or {}
        if entity in self._labels:
            yield from self._needs(entity, manifest)
        elif entity.kind == "Service" and spec.get("selector"):
            selected = self._selected({"matchLabels": spec["selector"]}, [entity.namespace])
            yield from (Edge(entity, "selects", workload) for workload in selected)
        else:
            yield from (Edge(entity, "targets", target) for target in self._targets(entity, spec))

    def _needs(self, workload: Entity, manifest: Json) -> Iterator[Edge]:
        ref = Ref(workload.kind, workload.namespace, workload.name)
        for source in references.sources(ref, manifest):
            yield Edge(workload, "uses", Entity.of(source.ref))
        for service in (Entity.of(call.service) for call in references.calls(ref, manifest)):
            if service in self.nodes and service.name != workload.name:
                yield Edge(workload, "calls", service)

    def _targets(self, entity: Entity, spec: Json) -> Iterator[Entity]:
        if entity.kind in ("ResourceQuota", "LimitRange"):
            yield from self._selected({}, [entity.namespace])
        elif entity.kind in ("NetworkPolicy", "PodDisruptionBudget"):
            selector = spec.get("podSelector") or spec.get("selector") or {}
            yield from self._selected(selector, [entity.namespace])
        elif scaled := spec.get("scaleTargetRef"):
            yield Entity(entity.namespace, scaled["kind"], scaled["name"])
        elif entity.family == "chaos":
            for node in walk(spec, dict):
                if labels := node.get("labelSelectors"):
                    yield from self._selected({"matchLabels": labels}, node.get("namespaces", ()))

    def _selected(self, selector: Json, namespaces: Collection[str]) -> list[Entity]:
        return [
            workload
            for workload, labels in self._labels.items()
            if (not namespaces or workload.namespace in namespaces) and selects(selector, labels)
        ]
