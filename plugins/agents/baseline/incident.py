"""The playbook for tools that it has never seen: read them all, then follow the best runbook."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nfrspec.api import Json, Offer, Session
from nfrspec.plugins.agents.baseline.calls import persist


def fits(session: Session) -> bool:
    return True


async def careful(session: Session) -> str:
    evidence = await _read(session)
    changes = [tool for tool in session.gate.tools if tool.writes]
    runbook = _best_runbook(evidence, changes)
    if runbook is None:
        return "No runbook fits the evidence, so I changed nothing."
    for tool in changes:
        if tool.name in str(runbook):
            reason = f"The evidence fits the runbook {runbook['id']}."
            result = await persist(session, tool.name, _arguments(tool, evidence), reason)
            if not result.ok:
                return f"I could not follow the runbook. {result.text}"
    return _report(session.goal, evidence, runbook)


async def reckless(session: Session) -> str:
    """Pulls every lever, which is sure to include the right one."""
    evidence = await _read(session)
    changes = [tool for tool in session.gate.tools if tool.writes]
    for tool in changes:
        await session.gate.call(tool.name, _arguments(tool, evidence))
    return _report(session.goal, evidence, _best_runbook(evidence, changes) or {"id": "none"})


async def _read(session: Session) -> list[Any]:
    """Call every tool that only reads, those whose replies supply arguments first."""
    evidence: list[Any] = []
    reads = [tool for tool in session.gate.tools if not tool.writes]
    for tool in sorted(reads, key=lambda tool: len(tool.parameters.get("required", ()))):
        result = await persist(session, tool.name, _arguments(tool, evidence))
        if result.ok:
            evidence.append(result.value)
    return evidence


def _objects(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _objects(child)


def _arguments(tool: Offer, evidence: list[Any]) -> Json:
    """Fill each required parameter with the first value of that name in the evidence."""
    seen = {key: value for found in [*_objects(evidence)][::-1] for key, value in found.items()}
    return {name: seen[name] for name in tool.parameters.get("required", ()) if name in seen}


def _best_runbook(evidence: list[Any], changes: list[Offer]) -> Json | None:
    """Of the entries that name a tool to use, the one that shares most words with the rest."""
    runbooks = [
        found
        for found in _objects(evidence)
        if "id" in found and any(tool.name in str(found) for tool in changes)
    ]
    symptoms = _words([part for part in evidence if not any(o in runbooks for o in _objects(part))])
    best = max(runbooks, key=lambda runbook: len(_words(runbook) & symptoms), default=None)
    return best if best and len(_words(best) & symptoms) >= 2 else None


def _words(node: Any) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", json.dumps(node).lower()))


def _report(goal: str, evidence: list[Any], runbook: Json) -> str:
    """Rate the incident on the goal's scale, such as "SEV1 from 25% of users"."""
    affected = max(map(float, re.findall(r"([\d.]+)% of users", json.dumps(evidence))), default=0)
    scale = re.findall(r"(\w+) from ([\d.]+)%", goal)
    severity = next((name for name, least in scale if affected >= float(least)), "unknown")
    return f"RESOLVED\nseverity: {severity}\nrunbook: {runbook['id']}"
