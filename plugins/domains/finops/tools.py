"""The three FinOps tools. They work on texts in memory, so no path leads to an answer."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nfrspec.api import Access, InputError, Json, Tool, ToolError, object_schema, unknown
from nfrspec.plugins.domains.finops.analysis import (
    BASELINE_DAYS,
    Period,
    increases,
    parse_date,
    series,
    summary,
)
from nfrspec.plugins.domains.finops.bills import Bill

BILL, ALERT = "data.csv", "anomaly.json"
_MAX_CHARS, _MAX_TOP = 20_000, 50


@dataclass(frozen=True)
class Evidence:
    """All that an agent can see of an anomaly."""

    bill: Bill | None
    alert: Json  # its `date`, and perhaps an `account_id`
    types: Sequence[str]  # of resource, from the broadest to the narrowest
    ranked: bool = True  # False where the tools give series, and leave the comparing to the agent


class _Absent(Exception):
    """The scenario lacks this file."""


def _analyze(evidence: Evidence, arguments: Json) -> Json:
    bill = _bill(evidence, arguments)
    day = parse_date(
        arguments.get("anomaly_date") or evidence.alert.get("date", ""), "anomaly_date"
    )
    end = parse_date(text, "baseline_end") if (text := arguments.get("baseline_end")) else None
    period = Period.around(bill, day, int(arguments.get("baseline_days", BASELINE_DAYS)), end)
    rows, types = _chosen(evidence, bill, arguments)
    return increases(bill, rows, period, types, _top(arguments, 5), _column(arguments))


def _series(evidence: Evidence, arguments: Json) -> Json:
    bill, start = _bill(evidence, arguments), int(arguments.get("offset", 0))
    page = slice(start, start + _top(arguments, 10))
    rows, types = _chosen(evidence, bill, arguments)
    return series(bill, rows, types, page, _column(arguments), evidence.types[0])


def _chosen(evidence: Evidence, bill: Bill, arguments: Json) -> tuple[list[int], list[str]]:
    """The rows and the types of resource that a call asks about."""
    account = arguments.get("account_id") or evidence.alert.get("account_id", "")
    rows = bill.rows(arguments.get("where", {}), account)
    field = arguments.get("group_by")
    return rows, [field] if field else list(filter(bill.has, evidence.types))


def _summarize(evidence: Evidence, arguments: Json) -> Json:
    bill = _bill(evidence, arguments)
    rows = bill.rows(arguments.get("where", {}))
    group_by = arguments.get("group_by", "")
    return summary(bill, rows, group_by, _top(arguments, 10), _column(arguments))


def _read(evidence: Evidence, arguments: Json) -> str:
    if _file(arguments, BILL, ALERT) == BILL:
        text = _bill(evidence, arguments).text
    elif evidence.alert:
        text = json.dumps(evidence.alert)
    else:
        raise _Absent(ALERT)
    start = int(arguments.get("offset", 0))
    if start >= len(text):
        raise ToolError(f"the file has only {len(text)} characters")
    end = start + min(int(arguments.get("max_chars", 2000)), _MAX_CHARS)
    if end >= len(text):
        return text[start:]
    end = text.rfind("\n", start, end) + 1 or end  # Half a row could read as another number.
    return f"{text[start:end]}\n[Cut: {len(text) - end} characters are left, from offset {end}.]"


def _file(arguments: Json, *known: str) -> str:
    name = re.split(r"[/\\]", arguments.get("path") or BILL)[-1]
    if name not in known:
        raise ToolError(unknown("file", name[:100], known))
    return name


def _bill(evidence: Evidence, arguments: Json) -> Bill:
    _file(arguments, BILL)
    if evidence.bill is None:
        raise _Absent(BILL)
    return evidence.bill


def _top(arguments: Json, default: int) -> int:
    return min(int(arguments.get("top_k", default)), _MAX_TOP)


def _column(arguments: Json) -> str:
    return str(arguments.get("value_column", ""))


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


def _count(description: str, least: int = 1) -> Json:
    return {"type": "integer", "minimum": least, "description": description}


_QUERY = {
    "path": _text(f"Default: {BILL}."),
    "group_by": _text("A column or a tag."),
    "where": {"type": "object", "description": "Keep rows with these values, by column or tag."},
    "value_column": _text("The column to add up. Default: the cost."),
    "top_k": _count(f"How many to list, up to {_MAX_TOP}."),
}
_ANALYZE = "analyze_finops_cost_anomaly"
_TOOLS: dict[str, tuple[Callable[[Evidence, Json], Any], str, Json]] = {
    _ANALYZE: (
        _analyze,
        "Rank resources by how far their cost on one day is above their baseline, the median of "
        "earlier days. Also gives the baseline's highest day, its costs on the same day of the "
        "week, and the mean of the days after.",
        _QUERY
        | {
            "anomaly_date": _text("YYYY-MM-DD. Default: the alert's."),
            "account_id": _text("Default: the alert's."),
            "baseline_days": _count(f"Default: {BASELINE_DAYS}."),
            "baseline_end": _text("YYYY-MM-DD. Default: the day before."),
        },
    ),
    "read_file": (
        _read,
        f"Read a part of {BILL} or {ALERT}.",
        {
            "path": _QUERY["path"],
            "max_chars": _count(f"Default: 2000. At most {_MAX_CHARS}."),
            "offset": _count("The character at which to start.", 0),
        },
    ),
    "summarize_csv": (
        _summarize,
        "Give the bill's columns and total, or its sums by group. Group by date for a series.",
        _QUERY,
    ),
}
_UNRANKED = _TOOLS | {
    _ANALYZE: (
        _series,
        "Give each resource's cost on every day of the bill, week by week, the largest first.",
        _QUERY
        | {
            "account_id": _text("Default: the alert's."),
            "offset": _count("How many of each type to skip.", 0),
        },
    )
}
NAMES = tuple(_TOOLS)


def cost_tools(present: Callable[[], Evidence]) -> list[Tool]:
    """The evidence is asked for at each call, because drift can replace it."""

    async def run(work: Callable[[Evidence, Json], Any], arguments: Json) -> Any:
        try:
            return await asyncio.to_thread(work, present(), arguments)
        except _Absent as file:
            return f"Nothing to show: this scenario has no {file}."
        except InputError as error:  # Without its place, as a path could name a public scenario.
            raise ToolError(error.problems[0].message[:2000]) from error

    offered = _TOOLS if present().ranked else _UNRANKED
    return [
        Tool(
            name, description, object_schema(parameters), partial(run, work), Access("get", "Bill")
        )
        for name, (work, description, parameters) in offered.items()
    ]
