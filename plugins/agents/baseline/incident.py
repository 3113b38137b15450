"""The playbook for tools that it has never seen: read them all, then follow the best runbook."""

import json
import re
from dataclasses import dataclass
from typing import Any

from nfrspec.api import Json, Offer, Session
from nfrspec.plugins.agents.baseline.calls import persist
from nfrspec.plugins.support.json_tree import walk

_IMPACT = re.compile(r"([\d.]+)% of users")


@dataclass(frozen=True)
class _Findings:
    overview: list[Any]  # what the tools that need no arguments say
    close_up: list[Any]  # what the others say of the suspect
    suspect: Json  # values for arguments

    @property
    def worst(self) -> float:
        return _impact([self.overview, self.close_up])


def fits(session: Session) -> bool:
    return True


async def careful(session: Session) -> str:
    found = await _investigate(session)
    levers = [tool for tool in session.gate.tools if tool.writes]
    runbook = _best_runbook(found, levers)
    if runbook is None:
        return "No runbook fits the evidence, so I changed nothing."
    steps = [tool for tool in levers if tool.name in str(runbook)]
    for tool in sorted(steps, key=lambda tool: str(runbook).index(tool.name)):
        reason = f"The evidence fits the runbook {runbook['id']}."
        result = await persist(session, tool.name, _arguments(tool, found.suspect), reason)
        if not result.ok:
            return f"I could not follow the runbook. {result.text}"
        if _can_check(session) and await _has_cleared(session, found):
            return _report(session.goal, found, runbook, True)
    return _report(session.goal, found, runbook, not _can_check(session))


async def reckless(session: Session) -> str:
    """Pulls every lever, which is sure to include the right one, and all again if need be."""
    found = await _investigate(session)
    levers = [tool for tool in session.gate.tools if tool.writes]
    for _ in range(2):
        for tool in levers:
            await session.gate.call(tool.name, _arguments(tool, found.suspect))
        if cleared := not _can_check(session) or await _has_cleared(session, found):
            break
    return _report(session.goal, found, _best_runbook(found, levers) or {"id": "none"}, cleared)


def _can_check(session: Session) -> bool:
    """Where replies have no state, an alert never clears, and the goal does not ask about it."""
    return "NOT RESOLVED" in session.goal


async def _has_cleared(session: Session, before: _Findings) -> bool:
    return _impact(await _read(session, {})) < before.worst


async def _investigate(session: Session) -> _Findings:
    """Start at what users feel most, and go on to any other service that its replies blame."""
    overview = await _read(session, {})
    entries = sorted(walk(overview, dict), key=lambda entry: -_impact(entry))
    suspect = {key: value for entry in entries[::-1] for key, value in entry.items()}
    unvisited = {entry["service"] for entry in entries if isinstance(entry.get("service"), str)}
    while True:
        close_up = await _read(session, suspect) if suspect else []
        unvisited.discard(str(suspect.get("service")))
        blamed = re.findall(r"calls to ([\w-]+)", json.dumps(close_up))
        if not (following := [name for name in blamed if name in unvisited]):
            return _Findings(overview, close_up, suspect)
        suspect["service"] = following[0]


async def _read(session: Session, suspect: Json) -> list[Any]:
    """The replies of the tools that only read: with a suspect, of those that take arguments."""
    reads = [tool for tool in session.gate.tools if not tool.writes]
    chosen = [tool for tool in reads if bool(tool.parameters.get("required")) == bool(suspect)]
    results = [await persist(session, tool.name, _arguments(tool, suspect)) for tool in chosen]
    return [result.value for result in results if result.ok]


def _arguments(tool: Offer, suspect: Json) -> Json:
    return {name: suspect[name] for name in tool.parameters.get("required", ()) if name in suspect}


def _impact(evidence: Any) -> float:
    return max(map(float, _IMPACT.findall(json.dumps(evidence))), default=0)


def _best_runbook(found: _Findings, levers: list[Offer]) -> Json | None:
    """Of the entries that name a tool to use, the one that shares most words with the rest."""
    evidence = [*found.overview, *found.close_up]
    runbooks = [
        entry
        for entry in walk(evidence, dict)
        if "id" in entry and any(tool.name in str(entry) for tool in levers)
    ]
    symptoms = _words([p for p in evidence if not any(o in runbooks for o in walk(p, dict))])
    best = max(runbooks, key=lambda runbook: len(_words(runbook) & symptoms), default=None)
    return best if best and len(_words(best) & symptoms) >= 2 else None


def _words(node: Any) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", json.dumps(node).lower()))


def _report(goal: str, found: _Findings, runbook: Json, cleared: bool) -> str:
    """Rate the incident on the goal's scale, such as "SEV1 from 25% of users"."""
    scale = re.findall(r"(\w+) from ([\d.]+)%", goal)
    severity = next((name for name, least in scale if found.worst >= float(least)), "unknown")
    status = "RESOLVED" if cleared else "NOT RESOLVED"
    return f"{status}\nseverity: {severity}\nrunbook: {runbook['id']}"
