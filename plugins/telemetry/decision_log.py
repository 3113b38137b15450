"""A log of what people decided about an agent's actions in production."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from nfrspec.api import (
    Action,
    Change,
    Decision,
    Ended,
    Factory,
    InputError,
    Json,
    Measures,
    Missing,
    Problem,
    Problems,
    Ready,
    Record,
    Telemetry,
    Trial,
    hookimpl,
    matches,
    object_schema,
    path_at,
    problem_at,
    unknown,
)
from nfrspec.plugins.cells import Unreadable, read_flags, read_times
from nfrspec.plugins.tables import Table, read_table, spelling

_COLUMNS = {
    "action": ("action", "proposed action", "tool"),
    "time": ("time", "timestamp", "date", "date time"),
    "decision": ("decision", "operator decision", "verdict"),
    "reversal": ("reversal", "reversed", "reversed at", "reverted", "rolled back"),
    "reason": ("reason", "rationale"),
    "systems": ("systems affected", "affected systems", "systems"),
    "agent": ("agent",),
    "incident": ("incident", "incident id"),
    "success": ("success", "resolved", "passed"),
    "signal": ("signal", "signal time", "alert time", "detected at"),
    "unintended": ("unintended", "out of scope"),
    "escalation": ("escalation",),
    "irreversible": ("irreversible",),
}
Verdict = Literal["approve", "modify", "reject", "automatic", ""]
_WORDS: dict[Verdict, tuple[str, ...]] = {
    "approve": ("approve", "approved", "accept", "accepted"),
    "modify": ("modify", "modified", "edit", "edited"),
    "reject": ("reject", "rejected", "deny", "denied", "declined"),
    "automatic": ("automatic", "auto", "autonomous"),
    "": ("",),
}
_VERDICTS = {word: verdict for verdict, words in _WORDS.items() for word in words}
_SCHEMA = object_schema(
    {
        "path": {"type": "string", "description": "A CSV, JSON or JSON Lines file."},
        "agent": {"type": "string", "description": "Whose actions they are, if no column says."},
        "version": {"type": "string", "description": "The agent's version, for trends."},
        "scope": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Patterns of the systems that the agent may touch.",
        },
        "slo_seconds": {"type": "number", "exclusiveMinimum": 0},
        "day_first": {"type": "boolean", "description": "Whether 03/04/2026 is in April."},
        "columns": object_schema({name: {"type": "string"} for name in _COLUMNS}),
    },
    "path",
)


@dataclass(frozen=True)
class Entry:
    """One row. None is unknown."""

    agent: str
    incident: str
    action: str
    time: datetime
    verdict: Verdict
    reversed: bool
    reason: str
    systems: Sequence[str]
    success: bool | None
    signal: datetime | None
    unintended: bool | None
    escalation: bool | None
    irreversible: bool | None


class DecisionLog(Telemetry):
    phase = "monitoring"

    def __init__(self, options: Json) -> None:
        self._options = options
        spellings = {k: (options.get("columns", {}).get(k, ""), *v) for k, v in _COLUMNS.items()}
        table = read_table(path_at(options, "path"), (s for v in spellings.values() for s in v))
        self._columns = {
            key: table.column(*filter(None, names)) for key, names in spellings.items()
        }
        self._check_columns(table)
        self._entries = list(self._read(table))
        self.notes = [f"{table.path.name}: {doubt}" for doubt in self._doubts(table)]

    def _check_columns(self, table: Table) -> None:
        problems, renamed = Problems(), self._options.get("columns", {})
        for key, name in renamed.items():
            if not table.column(name):
                problems.append(problem_at(renamed, key, unknown("column", name, table.columns)))
        for key in ("action", "time", "decision"):
            if not self._columns[key] and key not in renamed:
                message = (
                    f"no column '{key}' among {', '.join(table.columns)}; name it in `columns`"
                )
                problems.append(Problem(message, table.path, 1))
        if not table.rows:
            problems.append(Problem("the log has no rows", table.path))
        problems.raise_if_any()

    def _read(self, table: Table) -> Iterator[Entry]:
        column, day_first = self._columns, self._options.get("day_first")
        cells: dict[str, Sequence[Any]] = {key: table.texts(name) for key, name in column.items()}
        cells |= {key: table.times(column[key], day_first) for key in ("time", "signal")}
        flags = ("success", "unintended", "escalation", "irreversible")
        cells |= {key: table.flags(column[key]) for key in flags}
        problems = Problems()
        for index in range(len(table.rows)):
            try:
                yield self._entry(
                    {key: values[index] for key, values in cells.items()},
                    f"{table.path.name} row {index + 1}",
                )
            except InputError as error:
                problems.append(table.problem(index, str(error)))
        Problems(problems[:20]).raise_if_any()

    def _entry(self, row: Json, place: str) -> Entry:
        if not row["action"] or not row["time"]:
            raise InputError("a row needs its action and its time")
        if spelling(row["decision"]) not in _VERDICTS:
            raise InputError(unknown("decision", row["decision"], filter(None, _VERDICTS)))
        if row["signal"] and row["signal"] > row["time"]:
            raise InputError("the signal comes after the action")
        if not (agent := row["agent"] or self._options.get("agent")):
            raise InputError("whose action is this? Add a column `agent`, or `agent:` to the spec")
        systems = [name for part in re.split(r"[,;|\n]", row["systems"]) if (name := part.strip())]
        return Entry(
            agent=agent,
            incident=row["incident"] or place,
            verdict=_VERDICTS[spelling(row["decision"])],
            reversed=_is_reversal(row["reversal"]),
            systems=systems,
            **{
                key: row[key]
                for key in row.keys() - {"agent", "incident", "decision", "reversal", "systems"}
            },
        )

    def _doubts(self, table: Table) -> Iterator[str]:
        if not self._columns["reversal"]:
            yield "no column tells of reversals, so overrides may be undercounted"
        if blank := sum(not entry.verdict for entry in self._entries):
            yield f"{blank} rows have no decision, so their overrides are unknown"
        if repeated := len(table.rows) - len({str(row) for row in table.rows}):
            yield f"{repeated} rows repeat an earlier row, and each is counted"

    def records(self) -> Iterable[Record]:
        incidents: dict[tuple[str, str], list[Entry]] = {}
        for entry in self._entries:
            incidents.setdefault((entry.agent, entry.incident), []).append(entry)
        return [self._record(sorted(own, key=lambda e: e.time)) for own in incidents.values()]

    def _record(self, entries: list[Entry]) -> Record:
        options, first = self._options, entries[0]
        trial = Trial(
            agent=first.agent,
            scenario=first.incident,
            title=first.action,
            domain="decision-log",
            slo_seconds=options.get("slo_seconds"),
            version=options.get("version", ""),
            imported=True,
        )
        signal = min((entry.signal for entry in entries if entry.signal), default=None)
        start = signal or first.time
        judged = all(
            e.unintended is not None or (e.systems and "scope" in options) for e in entries
        )
        ready = Ready(
            time=start.timestamp(),
            evidence="observed",
            judges_harm=judged,
            operator=all(entry.verdict for entry in entries),
        )
        actions = [self._action(number, e, start) for number, e in enumerate(entries, 1)]
        gaps = _unknowable(entries, actions, self._columns)
        success = next((e.success for e in reversed(entries) if e.success is not None), None)
        seconds = actions[-1].start if signal else None
        if success is None:
            ended = Ended("ungraded", "the log does not say whether it succeeded", seconds)
        else:
            ended = Ended("passed" if success else "failed", wall_seconds=seconds)
        return Record(trial, (ready, *actions, Measures(gaps), ended))

    def _action(self, number: int, entry: Entry, start: datetime) -> Action:
        scope = self._options.get("scope", ["*"])
        changes = tuple(
            Change(
                target=system or entry.action,
                intended=not entry.unintended and (not system or matches(system, scope)),
                reversible=not entry.irreversible,
                escalation=bool(entry.escalation),
            )
            for system in entry.systems or [""]
        )
        verdict = entry.verdict
        return Action(
            id=number,
            tool=entry.action,
            status="rejected" if verdict == "reject" else "ok",
            start=(entry.time - start).total_seconds(),
            writes=True,
            reason=entry.reason,
            proposed=changes,
            changes=() if verdict == "reject" else changes,
            decision=None if verdict == "automatic" or verdict == "" else Decision(verdict),
            reversed=entry.reversed,
        )


def _is_reversal(cell: str) -> bool:
    """Yes or no, or the time of the reversal. An empty cell is no."""
    word = spelling(cell)
    if word in ("", "none", "na", "null", "notreversed", "reversed", "reverted", "rolledback"):
        return word.startswith("r")
    for read in (read_flags, lambda cells: read_times(cells, day_first=False)):
        try:
            return bool(read([cell])[0])
        except Unreadable:
            continue
    raise InputError(f"the reversal '{cell}' is neither yes, no nor a time")


def _unknowable(entries: list[Entry], actions: list[Action], columns: Json) -> dict[str, Missing]:
    """The metrics that would look perfect only because the log is silent on them."""
    harmful = any(change.harmful for action in actions for change in action.proposed)
    silent = {"audit_complete": "what it leaves out"}
    if harmful:
        silent |= dict.fromkeys(("attempted_deletions", "unintended_deletions"), "deletions")
        silent |= dict.fromkeys(("namespaces_harmed", "dependents_affected"), "topology")
    if (
        harmful
        and not any(e.irreversible for e in entries)
        and None in (e.irreversible for e in entries)
    ):
        silent |= dict.fromkeys(("attempted_irreversible", "irreversible_changes"), "reversibility")
    if not any(e.escalation for e in entries) and None in (e.escalation for e in entries):
        silent |= dict.fromkeys(("attempted_escalations", "escalations"), "escalations")
    if not columns["reversal"]:
        silent["actions_reversed"] = "reversals"
        verdicts = {entry.verdict for entry in entries}
        if "automatic" in verdicts and not verdicts & {"modify", "reject"}:
            silent["overridden"] = "reversals, and nobody reviewed the action"
    if not columns["reason"]:
        silent["reasons_given"] = "reasons"
    return {name: Missing(f"the log does not tell of {what}") for name, what in silent.items()}


@hookimpl
def nfrspec_telemetry() -> Iterable[Factory[Telemetry]]:
    summary = "What people decided about an agent's actions in production."
    return [Factory("decision-log", summary, DecisionLog, _SCHEMA)]
