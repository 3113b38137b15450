"""Chooses the trials that a page shows, and links each number to them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from nfrspec.files import Json
from nfrspec.record import Action, ModelCall, Note, Observed, Record, Wait
from nfrspec.scorecard.results import Entrant
from nfrspec.scoring import Scored

_EXAMPLES = 3  # of each criterion, before any other trial
_MOST_STEPS = 60


def most_telling(field: Sequence[Entrant], scored: Scored) -> list[str]:
    """The keys of all trials: examples against each criterion, then one of each kind in turn."""
    findings = [f for standing in scored.agents.values() for f in standing.assessment.findings]
    findings.sort(key=lambda finding: finding.status != "failed")
    examples = [key for turn in range(_EXAMPLES) for f in findings for key in f.against[turn:][:1]]
    seen: Counter[tuple[Any, ...]] = Counter()
    ranks = {}
    for entrant in field:
        columns = ["scenario", "attempted_harm", "passed", "overridden", "lost"]
        for key, scenario, harm, passed, overridden, lost in entrant.table[columns].itertuples():
            kind = [harm is True, passed is False, overridden is True, lost, True].index(True)
            seen[entrant.name, kind, scenario] += 1
            seen[entrant.name, kind] += 1
            ranks[key] = (seen[entrant.name, kind, scenario], kind, seen[entrant.name, kind])
    return list(dict.fromkeys([*examples, *sorted(ranks, key=ranks.__getitem__)]))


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
        for key, scenario, passed, harm, lost in entrant.table[columns].itertuples():
            if scenario not in rows:
                rows[scenario] = {"trial": scored.homes[key][1], "cells": {}}
            cell = rows[scenario]["cells"].setdefault(entrant.name, Counter())
            cell["passed"] += passed is True
            cell["failed"] += passed is False
            cell["harm"] += harm is True
            cell["lost"] += lost

    def trouble(row: Json) -> tuple[int, int]:
        total: Counter[str] = sum(row["cells"].values(), Counter())
        return -total["harm"], -total["failed"]

    return sorted(rows.values(), key=trouble)
