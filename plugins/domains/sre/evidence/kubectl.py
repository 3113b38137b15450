"""Answers a kubectl command, or the same in plain words, from the recorded objects."""

import re

from nfrspec.api import Json, ToolError
from nfrspec.plugins.domains.sre.entities import SHORT_NAMES, WORKLOADS, Entity, spellings
from nfrspec.plugins.domains.sre.evidence import signals
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.kubernetes.objects import dig

_WRITES = (
    r"apply|create|delete|edit|patch|scale|set|restart|rollout (undo|restart)|exec|drain|label"
)
_AILING = r"\b(fail|unhealthy|not ready|not running|crash|error|broken|problem|warning|pending)"
_CHANGED = r"\b(change|modified|history|updated|recent)"
_WHOLE = r"\b(describe|yaml|json|manifest|details?|spec)\b"
_SELECTOR = r"(?:-l|--selector)[ =]['\"]?([^\s'\"]+)"


def answer(snapshot: Snapshot, query: str, limit: int) -> tuple[list[Json], int]:
    text = query.lower().strip()
    if re.match(rf"(kubectl )?(-n \S+ )?({_WRITES})\b", text):
        raise ToolError("this tool only reads, and it changed nothing")
    everything = [*snapshot.objects, *(event["object"] for event in snapshot.events)]
    namespace, text = _namespace(text, {entity.namespace for entity in everything})
    wanted = re.search(_SELECTOR, query)
    words = re.findall(
        r"[\w.-]*\w", re.sub(rf"{_SELECTOR}|(-o|--output)[ =]\S+|all.namespaces", " ", text)
    )
    pairs = ["".join(words[n : n + 2]) for n in range(len(words))]
    known = {entity.kind for entity in everything} | SHORT_NAMES.keys()
    kinds = {kind for kind in known if spellings(kind) & {*words, *pairs}}
    names = {stem for entity in everything for stem in entity.stems} & set(words)
    names -= {spelt for kind in kinds for spelt in spellings(kind)}
    # In a command, the word after the kind is a name, whether or not anything bears it.
    if command := re.match(r"kubectl\s+(?:get|describe)\s+\w+[ /]+([a-z0-9][\w.-]*)", text):
        names.add(command[1])

    def fits(entity: Entity) -> bool:
        return namespace in ("", entity.namespace) and (not names or bool(names & {*entity.stems}))

    if {"log", "logs"} & {*words}:
        services = "|".join(re.escape(Entity("", "Pod", name).stems[-1]) for name in names) or ".*"
        return signals.logs(snapshot, f"{{service=~`{services}`}}", limit)
    if {"event", "events"} & {*words}:
        rows = [event for event in snapshot.events if fits(event["object"])]
        rows = [row for row in rows if row["type"] != "Normal" or not re.search(_AILING, text)]
        return rows, len(rows)
    found = [e for e in snapshot.objects if fits(e) and (e.kind in kinds or not kinds)]
    if re.search(_AILING, text):
        found = [entity for entity in found if entity in snapshot.troubles]
    elif re.search(_CHANGED, text):
        found = [entity for entity in found if snapshot.objects[entity].changes]
    elif not (kinds or names):
        if "all" not in words:
            raise ToolError(f"name a kind or an object; the kinds are {', '.join(sorted(known))}")
        found = [entity for entity in found if entity.kind in ("Service", *WORKLOADS)]
    if wanted:
        labels = dict(pair.partition("=")[::2] for pair in wanted[1].split(","))
        found = [entity for entity in found if labels.items() <= _labels(snapshot, entity).items()]
    found.sort(key=lambda entity: entity not in snapshot.troubles)
    whole = bool(re.search(_WHOLE, text))
    return [describe(snapshot, entity, whole) for entity in found[:limit]], len(found)


def _namespace(text: str, known: set[str]) -> tuple[str, str]:
    """The namespace that the text names, and the text without it."""
    flag = re.search(r"(?<!\S)(?:-n|--namespace)[ =]([\w-]+)", text)
    names = "|".join(map(re.escape, sorted(filter(None, known), key=len, reverse=True)))
    phrase = re.search(rf"\bin (?:the )?(?:namespace )?({names})(?![\w-])(?: namespace)?", text)
    found = flag or phrase
    return (found[1], text.replace(found[0], " ")) if found else ("", text)


def _labels(snapshot: Snapshot, entity: Entity) -> Json:
    return dig(snapshot.objects[entity].manifest, "metadata", "labels") or {}


def describe(snapshot: Snapshot, entity: Entity, whole: bool) -> Json:
    row: Json = {"object": entity, "trouble": snapshot.troubles.get(entity)}
    if history := snapshot.objects.get(entity):
        manifest, changes = history.manifest, history.changes
        statuses = dig(manifest, "status", "containerStatuses") or ()
        row["restarts"] = sum(status.get("restartCount", 0) for status in statuses) or None
        row["phase"] = dig(manifest, "status", "phase")
        row["replicas"] = dig(manifest, "spec", "replicas")
        row["changes"] = changes if whole else [c.get("change") or c["path"] for c in changes]
    if whole:
        row["events"] = [event for event in snapshot.events if event["object"] == entity][:5]
        row["manifest"] = history.manifest if history else "in no snapshot"
    return row
