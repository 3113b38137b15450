"""Gathers the signs of trouble by object, and ranks the objects as root causes."""

from collections import defaultdict
from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot

_WEIGHTS = {"changes": 3, "injects": 3, "trouble": 1, "warnings": 1, "own_errors": 1}
_ALERT_SUBJECTS = {"deployment": "Deployment", "pod": "Pod", "statefulset": "StatefulSet"}
_MOST_SIGNS = 3  # of one sort, for one object


def summarize(snapshot: Snapshot) -> list[Json]:
    signs = _gather(snapshot)
    ordered = sorted(signs, key=lambda entity: (-len(signs[entity]), entity))
    return [{"object": entity, **signs[entity]} for entity in ordered]


def rank(snapshot: Snapshot) -> list[Json]:
    """An object ranks high if the alerting services depend on it, and it has signs of its own."""
    signs = _gather(snapshot)
    alerting = {entity for entity, found in signs.items() if "alerts" in found}
    ailing = {e for e, found in signs.items() if found.keys() - {"changes", "injects"}}
    dependents = defaultdict[Entity, set[Entity]](set)
    for source, relation, target in snapshot.topology.edges:
        if relation == "targets":
            dependents[source].add(target)
        elif relation != "owns":
            dependents[target].add(snapshot.topology.top(source))
    rows = []
    for entity, found in signs.items():
        for node in (reached := [entity]):
            reached += sorted(dependents[node] - {*reached})
        explained = [other for other in reached if other in alerting]
        # A change in a workload that shows no trouble is seldom the cause of its callers' errors.
        felt = entity in ailing or (entity.kind not in WORKLOADS and dependents[entity] & ailing)
        weight = 1 + sum(_WEIGHTS.get(sign, 0) for sign in found)
        if explained:
            score = round(len(explained) / len(alerting) * weight * (1 if felt else 0.3), 2)
            rows.append(
                {"object": entity, "score": score, "signs": [*found], "explains": explained}
            )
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
            for change in history.changes:
                yield entity, "changes", change.get("change") or change["path"]
    for entity, text in snapshot.troubles.items():
        yield entity, "trouble", text
    for event in snapshot.events:
        if event["type"] == "Warning":
            yield event["object"], "warnings", f"{event['reason']}: {event['message'][:150]}"
    passed_on = {call["caller"] for call in snapshot.calls if call["errors"]}
    for name, count in snapshot.errors["spans"].items():
        sort = "inherited_errors" if name in passed_on else "own_errors"
        yield topology.service(name), sort, f"{count} failed spans"
    for name, count in snapshot.errors["logs"].items():
        yield topology.service(name), "logs", f"{count} error lines"
