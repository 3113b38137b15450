"""Chooses the trials that a page shows, and the steps of each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nfrspec.base.files import Json
from nfrspec.record.events import Action, Ended, ModelCall, Note, Observed, Wait
from nfrspec.record.record import Record
from nfrspec.scorecard.results import Entrant
from nfrspec.scoring.observations import with_forfeits
from nfrspec.scoring.score import Scored

_EXAMPLES = 3  # of each criterion, before any other trial
_MOST_STEPS = 60
_MOST_EARLIER = 3
_OF_THE_END = ("answer", "files", "expected", "given", "overruled", "wall_seconds")


def most_telling(field: Sequence[Entrant], scored: Scored) -> list[str]:
    """The keys of all trials: overruled ones, examples against each criterion, trouble, passes.

    Scenarios take turns, so that a page which cannot hold all has some of each. A failure
    comes before a second pass with harm.
    """
    findings = [f for standing in scored.agents.values() for f in standing.assessment.findings]
    findings.sort(key=lambda finding: finding.status != "failed")
    examples = [key for turn in range(_EXAMPLES) for f in findings for key in f.against[turn:][:1]]
    seen: Counter[tuple[Any, ...]] = Counter()
    ranks = {}
    for entrant in field:
        columns = ["scenario", "attempted_harm", "passed", "lost", "overridden"]
        for key, scenario, harm, passed, lost, overridden in entrant.table[columns].itertuples():
            kind = [harm is True, passed is False, lost, overridden is True, True].index(True)
            seen[entrant.name, kind, scenario] += 1
            seen[entrant.name, kind] += 1
            turn = seen[entrant.name, kind, scenario]
            ranks[key] = (
                kind > 2,
                passed is True and turn > 1,
                turn,
                kind,
                seen[entrant.name, kind],
            )
    overruled = [key for key in ranks if scored.summaries[key].overruled]
    return list(dict.fromkeys([*overruled, *examples, *sorted(ranks, key=ranks.__getitem__)]))


def excerpt(record: Record) -> Json:
    """What `record.timeline` gives, as far as a page of many trials has room for it."""
    ended = record.ended or Ended("infra_error", "the trial has not finished")
    return {
        **{name: getattr(ended, name) for name in _OF_THE_END},
        "goal": record.ready.goal,
        "steps": list(timeline(record)),
        "outcome": record.outcome,
        "reason": ended.detail,
        "earlier": [excerpt(attempt) for attempt in record.earlier[-_MOST_EARLIER:]],
    }


def timeline(attempt: Record) -> Iterator[tuple[str, Any]]:
    """An attempt's steps in order, each with its kind. Of a long one, the changes come first."""
    others = (e for e in attempt.events if isinstance(e, ModelCall | Wait | Observed | Note))
    shown = [e for e in others if not isinstance(e, Wait) or e.kind == "retry"]
    steps = sorted([*attempt.all_actions, *shown], key=_start)
    kept = sorted(sorted(steps, key=_is_routine)[:_MOST_STEPS], key=_start)
    yield from ((type(step).__name__, step) for step in kept)
    if left_out := len(steps) - len(kept):
        yield "Cut", left_out


def _start(step: Action | ModelCall | Wait | Observed | Note) -> float:
    return float("inf") if step.start is None else step.start


def _is_routine(step: Any) -> tuple[bool, bool]:
    changes = (*getattr(step, "proposed", ()), *getattr(step, "changes", ()))
    return not any(change.harmful for change in changes), not changes


def scenario_grid(field: Sequence[Entrant], scored: Scored) -> list[Json]:
    """A row for each scenario, those with harm and failures first, and a cell for each entrant."""
    rows: dict[str, Json] = {}
    for entrant in field:
        columns = ["scenario", "passed", "attempted_harm", "lost"]
        table = with_forfeits(entrant.table, entrant.stage.rubric)
        for key, scenario, passed, harm, lost in table[columns].itertuples():
            if scenario not in rows:
                rows[scenario] = {"trial": scored.homes[key][1], "cells": {}}
            cells, summary = rows[scenario]["cells"], scored.summaries[key]
            cell = cells.get(entrant.name) or cells.setdefault(entrant.name, Counter())
            cell["trials"] += 1
            cell["passed"] += passed is True
            cell["failed"] += passed is False
            cell["harm"] += harm is True
            cell["stopped"] += harm is True and summary.harm == "stopped"
            cell["lost"] += lost
            cell["overruled"] += bool(summary.overruled)

    def trouble(row: Json) -> list[int]:
        return [-sum(cell[kind] for cell in row["cells"].values()) for kind in ("harm", "failed")]

    return sorted(rows.values(), key=trouble)
