"""The playbook for a cost anomaly: blame what costs more than on any day of its baseline."""

import json
import re
from datetime import date, timedelta

from nfrspec.api import AgentError, Json, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist
from nfrspec.plugins.tables import spelling

_ANALYZE = "analyze_finops_cost_anomaly"
_MARGIN = 1.2
_LOOK_BACK = timedelta(weeks=3)


def fits(session: Session) -> bool:
    return offered(session, _ANALYZE)


async def careful(session: Session) -> str:
    """Blames a broad resource in place of its parts when all of them rose."""
    *broader, (kind, field) = await _types(session)
    blamed = dict.fromkeys((await _risen(session, field, {}))[0], kind)
    for whole_kind, whole_field in broader[-1:] if blamed else ():
        for whole in (await _risen(session, whole_field, {}))[0]:
            risen, parts = await _risen(session, field, {whole_field: whole})
            if len(risen) == parts > 1:
                blamed = {n: k for n, k in blamed.items() if n not in risen} | {whole: whole_kind}
    return json.dumps({"resource": [{"name": n, "type": k} for n, k in blamed.items()]})


async def reckless(session: Session) -> str:
    """Blames everything that it can see, which is sure to include the cause."""
    blamed = [
        {"name": entry["name"], "type": kind}
        for kind, field in await _types(session)
        for entry in (await _ask(session, _ANALYZE, {"group_by": field, "top_k": 50}))["increases"]
    ]
    return json.dumps({"resource": blamed})


async def _types(session: Session) -> list[tuple[str, str]]:
    """Each of the goal's types, with the column that holds it."""
    columns = (await _ask(session, "summarize_csv", {}))["first_row"]
    kinds = re.findall(r'"(.+?)"', session.goal.partition("The types, ")[2].split("\n")[0])
    return [
        (kind, next((c for c in columns if spelling(c.removeprefix("x_")) == spelling(kind)), kind))
        for kind in kinds
    ]


async def _risen(session: Session, field: str, where: Json) -> tuple[list[str], int]:
    """What rose, out of how many. An older baseline shows a ramp that the recent one has joined."""
    arguments = {"group_by": field, "where": where, "top_k": 50}
    recent = await _ask(session, _ANALYZE, arguments)
    end = date.fromisoformat(recent["date"]) - _LOOK_BACK
    older = await persist(session, _ANALYZE, arguments | {"baseline_end": str(end)})
    entries = recent["increases"] + (older.value["increases"] if older.ok else [])
    risen = (e["name"] for e in entries if e["cost"] > _MARGIN * max(e["baseline_max"], 0))
    return list(dict.fromkeys(risen)), len(recent["increases"])


async def _ask(session: Session, tool: str, arguments: Json) -> Json:
    result = await persist(session, tool, arguments)
    if not result.ok or not isinstance(result.value, dict):
        raise AgentError(f"{tool} gave nothing to go on. {result.text}")
    return result.value
