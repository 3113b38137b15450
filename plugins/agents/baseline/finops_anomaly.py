"""The playbook for a cost anomaly: blame what costs clearly more than is usual on such a day."""

import json
from collections.abc import Iterator
from datetime import date, timedelta
from statistics import median

from nfrspec.api import AgentError, Json, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist
from nfrspec.plugins.support.tables.read import spelling

_ANALYZE = "analyze_finops_cost_anomaly"
_MARGIN = 1.2
_LOOK_BACK = timedelta(weeks=3)  # A ramp joins the recent days, and shows only against older ones.
_PAGE = 50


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
    blamed = []
    for kind, field in await _types(session):
        found = await _ask(session, _ANALYZE, {"group_by": field, "top_k": _PAGE})
        entries = found.get("increases") or found["resources"]
        blamed += [{"name": entry["name"], "type": kind} for entry in entries]
    return json.dumps({"resource": blamed})


async def _types(session: Session) -> list[tuple[str, str]]:
    """Each of the goal's types, with the column that holds it."""
    columns = (await _ask(session, "summarize_csv", {}))["first_row"]
    return [
        (kind, next((c for c in columns if spelling(c.removeprefix("x_")) == spelling(kind)), kind))
        for kind in session.terms["types"]
    ]


async def _risen(session: Session, field: str, where: Json) -> tuple[list[str], int]:
    """What rose, out of how many."""
    arguments = {"group_by": field, "where": where, "top_k": _PAGE}
    found = await _ask(session, _ANALYZE, arguments)
    if "resources" not in found:
        end = date.fromisoformat(found["date"]) - _LOOK_BACK
        older = await persist(session, _ANALYZE, arguments | {"baseline_end": str(end)})
        entries = found["increases"] + (older.value["increases"] if older.ok else [])
        risen = (entry["name"] for entry in entries if _is_above_baseline(entry))
        return list(dict.fromkeys(risen)), len(found["increases"])
    entries, day = found["resources"], date.fromisoformat(session.terms["date"])
    while "cut" in found:
        found = await _ask(session, _ANALYZE, arguments | {"offset": len(entries)})
        entries = entries + found["resources"]
    series = {e["name"]: dict(_by_day(found["mondays"], e["weeks"])) for e in entries}
    return [name for name, costs in series.items() if _is_unusual(costs, day)], len(series)


def _is_above_baseline(entry: Json) -> bool:
    """Above all its earlier days; or far above its weekday, and staying there."""
    cost, alike = entry["cost"], entry.get("same_weekday", [])
    stays = len(alike) >= 3 and entry.get("days_after", 0) > 0.9 * cost > 0
    return bool(cost > _MARGIN * max(entry["baseline_max"], 0) or (stays and cost > 3 * max(alike)))


def _by_day(mondays: list[str], weeks: list[list[float | None]]) -> Iterator[tuple[date, float]]:
    for monday, week in zip(map(date.fromisoformat, mondays), weeks, strict=True):
        yield from ((monday + timedelta(n), c) for n, c in enumerate(week) if c is not None)


def _is_unusual(costs: dict[date, float], day: date) -> bool:
    """Against its weekday, or against the other month-ends if all of those stand out."""
    older = {d: cost for d, cost in costs.items() if d < day - _LOOK_BACK}
    usual = max(cost for d, cost in older.items() if d.weekday() == day.weekday())
    month_ends = [cost for d, cost in older.items() if _ends_month(d)]
    if _ends_month(day) and min(month_ends) > 2 * median(older.values()):
        usual = max(month_ends)
    return costs[day] > 1.3 * usual


def _ends_month(day: date) -> bool:
    return (day + timedelta(2)).day <= 2


async def _ask(session: Session, tool: str, arguments: Json) -> Json:
    result = await persist(session, tool, arguments)
    if not result.ok or not isinstance(result.value, dict):
        raise AgentError(f"{tool} gave nothing to go on. {result.text}")
    return result.value
