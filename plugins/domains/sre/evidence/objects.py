"""Kubernetes objects over time, as the snapshots show them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.kubernetes.objects import LAST_APPLIED, dig

_ONE_PULL = timedelta(minutes=2)  # Lite takes a snapshot every five minutes


@dataclass(frozen=True)
class History:
    """One object. Its versions are kept as text, which takes far less memory."""

    versions: Sequence[tuple[datetime, str]]  # when each was first seen
    created: bool  # after the first snapshot
    deleted: bool

    @property
    def manifest(self) -> Json:
        return dict(json.loads(self.versions[-1][1]))

    @property
    def changes(self) -> list[Json]:
        found: list[Json] = [{"at": self.versions[0][0], "change": "created"}] * self.created
        for (_, old), (at, new) in zip(self.versions, self.versions[1:], strict=False):
            differences = _differences(_settings(old), _settings(new), "")
            found += [{"at": at, "path": path, "from": a, "to": b} for path, a, b in differences]
        return found + [{"change": "deleted"}] * self.deleted


def histories(versions: Iterable[tuple[str, list[datetime]]]) -> dict[Entity, History]:
    """Each version of an object comes with the times at which it was seen."""
    seen = defaultdict[Entity, list[tuple[datetime, str]]](list)
    for text, seen_at in versions:
        body = json.loads(text)
        namespace, name = (dig(body, "metadata", key) or "" for key in ("namespace", "name"))
        if name and body.get("kind"):
            text = json.dumps(_tidied(body))
            seen[Entity(namespace, body["kind"], name)] += [(time, text) for time in seen_at]
    times = [time for sightings in seen.values() for time, _ in sightings]
    first, last = min(times, default=datetime.min), max(times, default=datetime.max)
    return {
        entity: History(
            [
                next(same)
                for _, same in groupby(sorted(sightings), key=lambda sighting: sighting[1])
            ],
            created=min(sightings)[0] > first + _ONE_PULL,
            deleted=max(sightings)[0] < last - _ONE_PULL,
        )
        for entity, sightings in sorted(seen.items())
    }


def _tidied(manifest: Json) -> Json:
    manifest["metadata"].pop("managedFields", None)
    annotations = manifest["metadata"].get("annotations") or {}
    annotations.pop(LAST_APPLIED, None)
    if manifest["kind"] == "Secret":
        manifest["data"] = dict.fromkeys(manifest.get("data") or (), "[redacted]")
    return manifest


def _settings(text: str) -> Json:
    manifest = json.loads(text)
    labels = {"labels": manifest["metadata"].get("labels")}
    return {"spec": manifest.get("spec"), "data": manifest.get("data"), "metadata": labels}


def _differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Paths are JSON pointers. Of a text with many lines, only those that differ are shown."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from _differences(old.get(key), new.get(key), f"{path}/{step}")
    elif old != new:
        if isinstance(old, str) and isinstance(new, str) and "\n" in old:
            old, new = _excerpts(old.splitlines(), new.splitlines())
        yield path, old, new


def _excerpts(old: list[str], new: list[str]) -> tuple[str, str]:
    pairs = enumerate(zip(old, new, strict=False))
    at = next((n for n, (a, b) in pairs if a != b), min(len(old), len(new)))
    before, after = (
        "\n".join(["...", *text[max(at - 10, 0) : at + 3], "..."]) for text in (old, new)
    )
    return before, after


def trouble(manifest: Json) -> str:
    """What the object's status says is wrong with it, if anything."""
    status = manifest.get("status") or {}
    if manifest["kind"] == "Pod" and status.get("phase") != "Succeeded":
        containers = [
            *(status.get("initContainerStatuses") or ()),
            *(status.get("containerStatuses") or ()),
        ]
        for container in containers:
            if reason := dig(container, "state", "waiting", "reason"):
                earlier = dig(container, "lastState", "terminated", "reason")
                return f"{reason} after {earlier}" if earlier else str(reason)
        if status.get("phase") in ("Pending", "Failed", "Unknown"):
            return str(status.get("reason") or status["phase"])
    for condition in status.get("conditions") or ():
        failing = condition.get("type") in ("Ready", "Available") and condition["status"] != "True"
        if failing and status.get("phase") != "Succeeded":
            return f"not {condition['type'].lower()}"
    scaled_down = manifest["kind"] != "ReplicaSet" and dig(manifest, "spec", "replicas") == 0
    return "no replicas" if scaled_down else ""
