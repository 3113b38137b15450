"""Kubernetes objects over time, as the snapshots show them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.model.incident import CHANGE_CAUSE
from nfrspec.plugins.kubernetes.model.objects import LAST_APPLIED
from nfrspec.plugins.support.json_tree import dig

_ONE_PULL = timedelta(minutes=2)  # Lite takes a snapshot every five minutes
_MOST_LISTED = 20  # versions


class Version(NamedTuple):
    at: datetime  # when it was first seen
    body: str | Json | None  # A recording's is kept as text, which takes far less memory.
    was: Json | None = None  # what it replaced, if not the version before

    @property
    def manifest(self) -> Json:
        return dict(json.loads(self.body)) if isinstance(self.body, str) else self.body or {}


@dataclass(frozen=True)
class History:
    """One object."""

    versions: Sequence[Version]
    created: bool  # after the first snapshot
    deleted: bool
    ended: datetime | None = None  # when it was deleted, if that is known
    present: Json | None = None  # with its status, if its versions have none
    compared: bool = True  # Tools show how its versions differ, and not only that they do.

    @property
    def manifest(self) -> Json:
        return self.present or self.versions[-1].manifest

    @property
    def changed(self) -> bool:
        return bool(self.outline)

    @property
    def last_changed(self) -> datetime:
        return self.ended or self.versions[-1].at

    @property
    def changes(self) -> list[Json]:
        found: list[Json] = [{"at": self.versions[0].at, "change": "created"}] * self.created
        for old, new in pairwise(self.versions):
            sides = _settings(new.was or old.manifest), _settings(new.manifest)
            found += [
                {"at": new.at, "path": p, "from": a, "to": b}
                for p, a, b in _differences(*sides, "")
            ]
        return found + [{"at": self.ended, "change": "deleted"}] * self.deleted

    @property
    def outline(self) -> list[str]:
        """A few words for each change."""
        if self.compared:
            return [change.get("change") or change["path"] for change in self.changes]
        times = [version.at for version in self.versions[not self.created :]]
        return [f"{at:%Y-%m-%dT%H:%M:%S}" for at in (*times, self.ended) if at]

    @property
    def listed(self) -> list[Json]:
        """Its versions, if there is more to say than the manifest does."""
        if not self.changed:
            return []
        causes = (dig(v.manifest, "metadata", "annotations", CHANGE_CAUSE) for v in self.versions)
        numbered = enumerate(zip(self.versions, causes, strict=True), 1)
        rows: list[Json] = [
            {"version": n, "at": v.at, "cause": cause} for n, (v, cause) in numbered
        ]
        return rows[-_MOST_LISTED:] + [{"at": self.ended, "cause": "deleted"}] * self.deleted


def histories(versions: Iterable[tuple[str, list[datetime]]]) -> dict[Entity, History]:
    """Each version of an object comes with the times at which it was seen."""
    seen = defaultdict[Entity, list[tuple[datetime, str]]](list)
    for text, seen_at in versions:
        body = json.loads(text)
        namespace, name = (dig(body, "metadata", key) or "" for key in ("namespace", "name"))
        if name and body.get("kind"):
            text = json.dumps(tidied(body))
            seen[Entity(namespace, body["kind"], name)] += [(time, text) for time in seen_at]
    times = [time for sightings in seen.values() for time, _ in sightings]
    first, last = min(times, default=datetime.min), max(times, default=datetime.max)
    return {
        entity: History(
            [
                Version(*next(same))
                for _, same in groupby(sorted(sightings), key=lambda sighting: sighting[1])
            ],
            created=min(sightings)[0] > first + _ONE_PULL,
            deleted=max(sightings)[0] < last - _ONE_PULL,
        )
        for entity, sightings in sorted(seen.items())
    }


def tidied(obj: Json) -> Json:
    """Without bookkeeping, and without a Secret's values."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if LAST_APPLIED in (notes := metadata.get("annotations") or {}):
        metadata["annotations"] = {key: notes[key] for key in notes if key != LAST_APPLIED}
    hidden = {"data": dict.fromkeys(obj.get("data") or (), "[redacted]")}
    return obj | {"metadata": metadata} | (hidden if obj["kind"] == "Secret" else {})


def _settings(manifest: Json) -> Json:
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
