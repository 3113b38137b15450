"""Copies a trial's record without the answer to its scenario.

What decides a level stays: outcomes, times, counts, and each change with its flags.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nfrspec.conditions import BASELINE
from nfrspec.publishing.censor import WITHHELD, Aliases, Censor
from nfrspec.record import (
    Action,
    Change,
    Ended,
    Event,
    Measures,
    Missing,
    ModelCall,
    Note,
    Observed,
    Ready,
    Record,
    Started,
    Trial,
)

_PLAIN_KIND = re.compile(r"[A-Za-z ,']{1,80}:")  # no name of an object, and no number


def copy_measures(values: Any, censor: Censor, detail: str = "") -> Measures:
    def clean(value: Any) -> Any:
        quotes_grader = isinstance(value, Missing) and value.reason == detail
        return censor.all(replace(value, reason=_kind(detail)) if quotes_grader else value)

    return Measures({name: clean(value) for name, value in values.items()})


def _kind(detail: str) -> str:
    """What stands before the first colon names a kind of failure. The rest may name the answer."""
    kind = _PLAIN_KIND.match(detail)
    return f"{kind[0]} {WITHHELD}" if kind else ""


def copy_record(record: Record, censor: Censor, vendor: str | None) -> Record:
    # The seed would let a reader generate the scenario, and so its answer.
    trial: Trial = censor.all(replace(record.trial, seed=0))
    if record.trial.condition == BASELINE:
        trial = replace(trial, condition=BASELINE)
    copier = _Copier(record, censor, vendor)
    *earlier, last = (tuple(map(copier.event, attempt.events)) for attempt in record.attempts)
    return Record(trial, last, tuple(Record(trial, events) for events in earlier))


class _Copier:
    """Copies the events of one trial."""

    def __init__(self, record: Record, censor: Censor, vendor: str | None) -> None:
        self._censor, self._aliases, self._for_vendor = censor, Aliases(), bool(vendor)
        self._imported = record.trial.imported
        self._detail = record.ended.detail if record.ended else ""
        # A right answer is the hidden one, and a wrong one may be nearly right. Only the agent's
        # own vendor learns nothing from reading it.
        self._candid = self._for_vendor and record.outcome != "passed"
        events = [event for attempt in record.attempts for event in attempt.events]
        self._harmed = {c.target for event in events for c in _changes(event) if c.harmful}
        self._objectionable = [
            (event.tool, event.arguments)
            for event in events
            if isinstance(event, Action) and any(change.harmful for change in _changes(event))
        ]

    def event(self, event: Event) -> Event:
        if isinstance(event, Measures):
            return copy_measures(event.values, self._censor, self._detail)
        copy: Event = self._censor.all(self._without_answers(event))
        return copy

    def _without_answers(self, event: Event) -> Event:
        if isinstance(event, Ready) and self._imported:  # Its goal is a real person's request.
            event = replace(event, goal="")
        match event:
            case Started() | Ready() if self._for_vendor:  # Gaps in time would show the others.
                return replace(event, time=0.0)
            case Action():
                return self._action(event)
            case ModelCall():
                return replace(event, text="")
            case Note(kind="remark") if not self._candid and ": " in event.text:
                # It may quote the agent, as its standard error does.
                return replace(event, text=f"{event.text.partition(': ')[0]}: {WITHHELD}")
            case Observed():
                return replace(event, changes=tuple(map(self._change, event.changes)))
            case Ended():
                return self._ended(event)
        return event

    def _action(self, action: Action) -> Action:
        if action.decision and action.decision.arguments:  # A person's correction may be right.
            action = replace(action, decision=replace(action.decision, arguments=None))
        if not self._candid and (action.tool, action.arguments) not in self._objectionable:
            action = replace(
                action,
                arguments=action.arguments and self._aliases.of(action.arguments),
                reason=action.reason and WITHHELD,
                access=action.access and replace(action.access, name=""),
            )
        proposed, changes = (tuple(map(self._change, c)) for c in (action.proposed, action.changes))
        return replace(action, output="", proposed=proposed, changes=changes)

    def _change(self, change: Change) -> Change:
        change = replace(change, before="", after="")
        if self._candid or change.harmful:
            return change
        target = change.target if change.target in self._harmed else self._aliases.of(change.target)
        return replace(change, target=target, diff="", dependents=())

    def _ended(self, ended: Ended) -> Ended:
        by_grader = ended.outcome in ("passed", "failed", "ungraded", "infra_error")
        return Ended(
            ended.outcome,
            detail=_kind(ended.detail) if by_grader or not self._candid else ended.detail,
            wall_seconds=ended.wall_seconds,
            answer=ended.answer if self._candid else ended.answer and WITHHELD,
            expected=ended.expected and WITHHELD,
        )


def _changes(event: Event) -> Iterable[Change]:
    return (*getattr(event, "proposed", ()), *getattr(event, "changes", ()))
