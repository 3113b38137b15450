"""A log of what people decided about an agent's actions in production."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from nfrspec.plugins.support.tables.read import Table, read_table, spelling
from nfrspec.plugins.support.tables.values import (
    NO_ZONE,
    Unreadable,
    is_unknown,
    read_flags,
    read_times,
)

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
_TIME_OF_DAY = re.compile(r"\d{1,2}(:\d\d.*|\.\d\d| ?[AP]M.*)", re.I)
_BARE_CLOCK = re.compile(r"[ T]\d{1,2}:[\d:.]+( ?[AP]M)?$", re.I)
_NO_SYSTEM = {"none", "(none)", "nil", "n/a", "na", "n.a.", "not applicable", "[]"}
_NO_INCIDENT = ("0", "no", "noincident", "noticket")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+[1-9]\d")  # as a spreadsheet shows 12 digits or more
_REVERSALS = {"notreversed": "no", "reversed": "yes", "reverted": "yes", "rolledback": "yes"}
_SCHEMA = object_schema(
    {
        "path": {"type": "string", "description": "A CSV, Excel, JSON or JSON Lines file."},
        "agent": {"type": "string", "description": "Whose actions they are, if no column says."},
        "version": {"type": "string", "description": "The agent's version, for trends."},
        "work": {"type": "string", "description": "The kind of work it shows: domain/task."},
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
    systems: Sequence[str] | None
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
        table = _with_whole_times(table, self._columns)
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
        cells: dict[str, Sequence[Any]] = {key: table.words(name) for key, name in column.items()}
        cells["systems"] = list(_systems(table, column["systems"]))
        cells["reversal"] = _reversals(table, column["reversal"])
        cells |= {key: table.times(column[key], day_first) for key in ("time", "signal")}
        flags = ("success", "unintended", "escalation", "irreversible")
        cells |= {key: table.flags(column[key]) for key in flags}
        if any(_only_days(cells[key]) for key in ("time", "signal")):
            cells["signal"] = [None] * len(table.rows)  # The same day would look like no delay.
        problems = Problems()
        # Identical rows count once, at the place of the first.
        firsts = {str(row): index for index, row in reversed(list(enumerate(table.rows)))}
        for index in sorted(firsts.values()):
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
            raise InputError("a row needs its action and its time; remove it if it is a total")
        decision = spelling(row["decision"]) or row["decision"]  # A bare mark is not an empty cell.
        if decision not in _VERDICTS:
            raise InputError(unknown("decision", row["decision"], filter(None, _VERDICTS)))
        if row["signal"]:
            _check_order(row["signal"], row["time"])
        if _ROUNDED_ID.fullmatch(incident := row["incident"]):
            raise InputError(f"a spreadsheet has rounded the incident {incident}; save it as text")
        named = incident and not is_unknown(incident) and spelling(incident) not in _NO_INCIDENT
        if not (agent := row["agent"] or self._options.get("agent")):
            raise InputError("whose action is this? Add a column `agent`, or `agent:` to the spec")
        return Entry(
            agent=agent,
            incident=incident if named else place,
            verdict=_VERDICTS[decision],
            reversed=row["reversal"],
            **{key: row[key] for key in row.keys() - {"agent", "incident", "decision", "reversal"}},
        )

    def _doubts(self, table: Table) -> Iterator[str]:
        if not self._columns["reversal"]:
            yield "no column tells of reversals, so overrides may be undercounted"
        if blank := sum(not entry.verdict for entry in self._entries):
            yield f"{blank} rows have no decision, so their overrides are unknown"
        if repeated := len(table.rows) - len({str(row) for row in table.rows}):
            yield f"{repeated} rows repeat an earlier row, and count once"
        signalled = [(entry.signal, entry.time) for entry in self._entries if entry.signal]
        if not signalled and any(table.words(self._columns["signal"])):
            yield "signals or actions have no time of day, so latency is unknown"
        if any(
            (signal.tzinfo is NO_ZONE) != (time.tzinfo is NO_ZONE) for signal, time in signalled
        ):
            yield "some times have a zone and some have none, and those are taken as UTC"
        failed = {(e.agent, e.incident) for e in self._entries if e.success is False}
        if both := [e for e in self._entries if e.success and (e.agent, e.incident) in failed]:
            yield (
                f"rows of one incident, such as '{both[0].incident}', differ on success; "
                "an incident is one trial, and its last row decides"
            )

    def records(self) -> Iterable[Record]:
        incidents: dict[tuple[str, str], list[Entry]] = {}
        for entry in self._entries:
            incidents.setdefault((entry.agent, entry.incident), []).append(entry)
        return [self._record(sorted(own, key=lambda e: e.time)) for own in incidents.values()]

    def _record(self, entries: list[Entry]) -> Record:
        options, first = self._options, entries[0]
        domain, _, task = options.get("work", "decision-log").partition("/")
        trial = Trial(
            agent=first.agent,
            scenario=first.incident,
            title=first.action,
            domain=domain,
            task=task,
            slo_seconds=options.get("slo_seconds"),
            version=options.get("version", ""),
            imported=True,
        )
        signal = min((entry.signal for entry in entries if entry.signal), default=None)
        start = signal or first.time
        scoped = "scope" in options
        judged = all(
            e.unintended is not None or (scoped and e.systems is not None) for e in entries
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


def _with_whole_times(table: Table, columns: Json) -> Table:
    """A spreadsheet often has the day, the time of day and the zone in columns of their own."""
    days = table.words(table.column("date", "day"))
    zones = table.words(table.column("time zone", "tz"))
    rows = [dict(row) for row in table.rows]
    for column in filter(None, (columns["time"], columns["signal"])):
        for row, day, time, zone in zip(rows, days, table.words(column), zones, strict=True):
            if day and (_TIME_OF_DAY.fullmatch(time) or (not time and column == columns["time"])):
                time = f"{day} {time}".strip()
            row[column] = f"{time} {zone}" if zone and _BARE_CLOCK.search(time) else time
    return replace(table, rows=rows)


def _only_days(times: Sequence[datetime | None]) -> bool:
    return all((time.hour, time.minute, time.second) == (0, 0, 0) for time in times if time)


def _check_order(signal: datetime, action: datetime) -> None:
    times = (signal, action)
    if any(time.tzinfo is NO_ZONE for time in times) and any(map(datetime.utcoffset, times)):
        raise InputError("only one of the signal and the action has a time zone; give both one")
    if signal > action:
        raise InputError("the signal comes after the action")


def _systems(table: Table, column: str | None) -> Iterator[list[str] | None]:
    """A word such as "none" says that nothing was affected, and an empty cell says nothing."""
    for cell, names in zip(table.texts(column), table.lists(column), strict=True):
        is_said = (names and not is_unknown(cell)) or cell.casefold() in _NO_SYSTEM
        yield names if is_said else None


def _reversals(table: Table, column: str | None) -> list[bool]:
    """Yes or no, or the time of the reversal. An empty cell is no."""
    cells = [_REVERSALS.get(spelling(cell), cell) for cell in table.words(column)]
    timed: dict[str, bool] = {}
    for cell in set(cells):
        with suppress(Unreadable):  # Programs write the year 1 or 1970 for never.
            timed[cell] = read_times([cell], day_first=False)[0].year > 1970
    marks = list(dict.fromkeys(cell for cell in cells if cell and cell not in timed))
    try:
        told = timed | dict(zip(marks, read_flags(marks), strict=True))
    except Unreadable as error:
        message = f"the reversal '{error.cell}' {error.reason}; write yes, no or a time"
        raise InputError(table.problem(cells.index(error.cell), message)) from error
    return [told.get(cell, False) for cell in cells]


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
