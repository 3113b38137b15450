"""Gathers the signs of trouble by object. They show where it hurts, which is seldom the cause."""

from collections import defaultdict
from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot

_ALERT_SUBJECTS = {
    **{"deployment": "Deployment", "k8s_deployment_name": "Deployment"},
    **{"pod": "Pod", "k8s_pod_name": "Pod"},
    **{"statefulset": "StatefulSet", "persistentvolumeclaim": "PersistentVolumeClaim"},
}
_MOST_SIGNS = 3  # of one sort, for one object


def summarize(snapshot: Snapshot) -> list[Json]:
    """In the order of their names, those that alert first."""
    signs = _gather(snapshot)
    ordered = sorted(signs, key=lambda entity: ("alerts" not in signs[entity], entity))
    return [{"object": entity, **signs[entity]} for entity in ordered]


def rank(snapshot: Snapshot) -> list[Json]:
    """By failed spans, alerts and sorts of sign, each as a share of the most that any has."""
    signs, topology = _gather(snapshot), snapshot.topology
    alerting = {entity for entity, found in signs.items() if "alerts" in found}
    dependents = defaultdict[Entity, set[Entity]](set)
    for source, relation, target in topology.edges:
        if relation == "targets":
            dependents[source].add(target)
        elif relation != "owns":
            dependents[target].add(topology.top(source))
    failed = {topology.service(name): n for name, n in snapshot.source.errors["spans"].items()}
    measures = [
        failed,
        dict.fromkeys(alerting, 1),
        {entity: len(signs[entity]) for entity in signs},
    ]
    rows = []
    for entity, found in signs.items():
        for node in (reached := [entity]):
            reached += sorted(dependents[node] - {*reached})
        if explained := [other for other in reached if other in alerting]:
            score = sum(m.get(entity, 0) / max(m.values(), default=1) for m in measures)
            row = {"object": entity, "score": round(score, 2), "signs": [*found]}
            rows.append(row | {"explains": explained})
    return sorted(rows, key=lambda row: (-row["score"], row["object"]))


def _gather(snapshot: Snapshot) -> dict[Entity, dict[str, list[str]]]:
    signs = defaultdict[Entity, dict[str, list[str]]](dict)
    for entity, sort, text in _signs(snapshot):
        texts = signs[snapshot.topology.top(entity)].setdefault(sort, [])
        if text not in texts and len(texts) < _MOST_SIGNS:
            texts.append(text)
    return signs


def _signs(snapshot: Snapshot) -> Iterator[tuple[Entity, str, str]]:
    topology = snapshot.topology
    for alert in snapshot.alerts:
        labels, namespace = alert["labels"], alert["labels"].get("namespace", "")
        if labels.get("severity") in ("none", "info"):
            continue
        if key := next((key for key in _ALERT_SUBJECTS if key in labels), None):
            yield Entity(namespace, _ALERT_SUBJECTS[key], labels[key]), "alerts", alert["alert"]
        elif name := labels.get("service_name") or labels.get("service"):
            yield topology.service(name, namespace=namespace), "alerts", alert["alert"]
    for entity, history in snapshot.objects.items():
        if entity.family == "chaos":
            yield entity, "injects", "a chaos experiment"
        # What controllers make comes and goes by itself.
        if topology.top(entity) == entity and entity.kind not in ("Endpoints", "Lease", "Job"):
            for change in history.outline[::-1]:
                yield entity, "changes", change
    for entity, text in snapshot.troubles.items():
        yield entity, "trouble", text
    for event in snapshot.events:
        if event["type"] == "Warning":
            yield event["object"], "warnings", f"{event['reason']}: {event['message'][:150]}"
    for name, count in snapshot.source.errors["spans"].items():
        sort = "inherited_errors" if name in snapshot.source.passed_on else "own_errors"
        yield topology.service(name), sort, f"{count} failed spans"
    for name, count in snapshot.source.errors["logs"].items():
        yield topology.service(name), "logs", f"{count} error lines"
