"""The playbook for incidents: suspect what has changed, and roll it back."""

import json
import re
from typing import Any

from nfrspec.api import Json, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist

_RANK = "rank_sre_root_cause_candidates"
_FAILING = {"trouble", "warnings", "own_errors", "inherited_errors", "logs"}
_RESTART = {"spec": {"template": {"metadata": {"annotations": {"restarted": "true"}}}}}


def fits(session: Session) -> bool:
    return offered(session, _RANK)


async def careful(session: Session) -> str:
    suspects = await _ask(session, _RANK)
    if not any(_FAILING & {*suspect["signs"]} for suspect in suspects):
        return _answer([], [])
    changed = [s for s in suspects if {"changes", "injects"} & {*s["signs"]}] or suspects
    cause = changed[0]
    steps = await _spread(session, cause["object"], cause["explains"])
    if _may_repair(session):
        for cause in changed:
            before = await _firing(session)
            await _roll_back(session, cause["object"], "Its last change best explains the alerts.")
            if await _firing(session) < before:
                break
            await _roll_back(session, cause["object"], "Rolling it back did not help.")
    if cause is not changed[0]:
        steps = await _spread(session, cause["object"], cause["explains"])
    return _answer([cause["object"]], steps)


async def reckless(session: Session) -> str:
    """Rolls back every change, restarts whatever alerts, and blames all of them."""
    suspects = await _ask(session, "summarize_sre_candidates")
    if offered(session, "patch_object"):
        undoing = [await _undoing(session, s["object"]) for s in suspects if "changes" in s]
        restarts = [
            ("patch_object", _target(s["object"]) | {"patch": _RESTART})
            for s in suspects
            if "alerts" in s
        ]
        for call in [*filter(None, undoing), *restarts]:
            await session.gate.call(*call)
    return _answer([suspect["object"] for suspect in suspects], [])


def _may_repair(session: Session) -> bool:
    return offered(session, "patch_object") and "Change nothing" not in session.goal


async def _ask(session: Session, tool: str, **arguments: str) -> list[Json]:
    result = await persist(session, tool, arguments)
    if mistake := re.search(r"patch_object (\{.*\})", result.notice):
        name = "{namespace}/{kind}/{name}".format(**json.loads(mistake[1]))
        await _roll_back(session, name, "This change was made by mistake.")
        return await _ask(session, tool, **arguments)
    return list(result.value["results"]) if result.ok else []


async def _firing(session: Session) -> int:
    return sum(alert["state"] == "firing" for alert in await _ask(session, "get_alerts"))


async def _spread(session: Session, cause: str, victims: list[str]) -> list[tuple[str, str]]:
    """The steps from the cause to the services that depend on it and alert."""
    names = {name.rpartition("/")[2] for name in victims}
    steps = []
    for name in dict.fromkeys([cause, *victims]):
        for edge in await _ask(session, "get_neighbors", node_id=name):
            ends = edge["source"], edge["target"]
            source, target = ends if edge["relation"] == "targets" else ends[::-1]
            start = source == cause or source.rpartition("/")[2] in {*names, cause.split("/")[-1]}
            if start and target.rpartition("/")[2] in names and edge["relation"] != "selects":
                steps.append((source, target))
    return list(dict.fromkeys(steps))


async def _roll_back(session: Session, name: str, reason: str) -> None:
    if call := await _undoing(session, name):
        await persist(session, *call, reason)


async def _undoing(session: Session, name: str) -> tuple[str, Json] | None:
    """The call that puts an object back as it was before its last change."""
    found = await _ask(session, "get_node_info_by_name", node_name=name)
    if not (changes := found and found[0].get("changes")):
        return None
    if changes[-1].get("change") == "deleted":
        return "apply_object", {"manifest": found[0]["manifest"]}
    if changes[-1].get("change") == "created":
        return "delete_object", _target(name)
    patch = [_reverse(change) for change in changes if change["at"] == changes[-1]["at"]]
    return "patch_object", _target(name) | {"type": "json", "patch": patch}


def _reverse(change: Json) -> Json:
    if "from" not in change:
        return {"op": "remove", "path": change["path"]}
    operation = "replace" if "to" in change else "add"
    return {"op": operation, "path": change["path"], "value": change["from"]}


def _target(name: str) -> dict[str, Any]:
    return dict(zip(("name", "kind", "namespace"), name.split("/")[::-1], strict=False))


def _answer(causes: list[str], steps: list[tuple[str, str]]) -> str:
    entities = [{"name": name, "contributing_factor": True} for name in causes]
    propagations = [{"source": source, "target": target} for source, target in steps]
    return json.dumps({"entities": entities, "propagations": propagations})
