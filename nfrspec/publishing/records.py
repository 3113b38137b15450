"""Copies a trial's record without the answer to its scenario.

What decides a level stays: outcomes, times, counts, and each change with its flags.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from nfrspec.base.files import Json
from nfrspec.publishing.censor import WITHHELD, Aliases, Censor
from nfrspec.publishing.fields import allowed
from nfrspec.publishing.reasons import public_reason
from nfrspec.publishing.rivals import Censors
from nfrspec.record.events import (
    BASELINE,
    Action,
    Change,
    Ended,
    Event,
    Measures,
    Missing,
    Note,
    Observed,
    Ready,
    Started,
    Trial,
)
from nfrspec.record.record import Record


@dataclass(frozen=True)
class Audience:
    vendor: str | None = None  # the only agent whose trials it gets
    transcripts: bool = False

    def gets(self, agent: str) -> bool:
        return self.vendor in (None, agent)


def copy_measures(values: Any, censor: Censor, detail: str = "", public: str = "") -> Measures:
    """Where a value is missing for the grader's reason, `detail`, it gets the `public` one."""

    def clean(value: Any) -> Any:
        quotes_grader = isinstance(value, Missing) and value.reason == detail
        return censor.all(replace(value, reason=public) if quotes_grader else value)

    return Measures({name: clean(value) for name, value in values.items()})


def copy_trial(trial: Trial, censor: Censor) -> Trial:
    copy: Trial = censor.all(allowed(trial))
    return replace(copy, condition=BASELINE) if trial.condition == BASELINE else copy


def copy_record(record: Record, censors: Censors, audience: Audience) -> Record:
    trial, copier = copy_trial(record.trial, censors.of_work), _Copier(record, censors, audience)
    *earlier, last = (tuple(map(copier.event, attempt.events)) for attempt in record.attempts)
    return Record(trial, last, tuple(Record(trial, events) for events in earlier))


def copy_transcript(transcript: Json, censor: Censor) -> Json:
    """Built up like a record, and with its structure left alone, whatever a rival is called."""

    def message(entry: Json) -> Json:
        calls = [_with_values_censored(call, censor) for call in entry.get("calls", ())]
        return {"role": entry["role"], "text": entry["text"], "calls": calls}

    return {
        "texts": censor.all(transcript["texts"]),
        "messages": [*map(message, transcript["messages"])],
        "calls": transcript["calls"],
        "cut": transcript["cut"],
        "tools": [_with_values_censored(tool, censor) for tool in transcript["tools"]],
    }


def _with_values_censored(entry: Json, censor: Censor) -> Json:
    return {key: censor.all(value) for key, value in entry.items()}


class _Copier:
    """Copies the events of one trial."""

    def __init__(self, record: Record, censors: Censors, audience: Audience) -> None:
        self._censors, self._audience, self._aliases = censors, audience, Aliases()
        self._imported = record.trial.imported
        self._end = record.ended or Ended("infra_error")
        # A right answer is the hidden one, and a wrong one may be nearly right. Only the agent's
        # own vendor learns nothing from reading it.
        disputable = bool(audience.vendor) and record.outcome != "passed"
        self._candid = disputable or audience.transcripts
        events = [event for attempt in record.attempts for event in attempt.events]
        self._harmed = {c.target for event in events for c in _changes(event) if c.harmful}
        self._objectionable = [
            (event.tool, event.arguments)
            for event in events
            if isinstance(event, Action) and any(change.harmful for change in _changes(event))
        ]

    def event(self, event: Event) -> Event:
        censor = self._censors.of_work
        if isinstance(event, Measures):
            return copy_measures(event.values, censor, self._end.detail, self._reason(self._end))
        copy: Event = censor.all(self._without_answers(allowed(event, self._audience.transcripts)))
        if isinstance(copy, Ended) and (ruling := copy.overruled):
            by, reason = map(self._censors.strict.names, (ruling.by, ruling.reason))
            return replace(copy, overruled=replace(ruling, by=by, reason=reason))
        return copy

    def _without_answers(self, event: Event) -> Event:
        if isinstance(event, Ready) and self._imported:  # Its goal is a real person's request.
            event = replace(event, goal="")
        match event:
            case Started() | Ready() if self._audience.vendor:  # Gaps would show the others.
                return replace(event, time=0.0)
            case Action():
                return self._action(event)
            case Note(kind="remark") if not self._candid and ": " in event.text:
                # It may quote the agent, as its standard error does.
                return replace(event, text=f"{event.text.partition(': ')[0]}: {WITHHELD}")
            case Observed():
                return replace(event, changes=tuple(map(self._change, event.changes)))
            case Ended():
                return self._ended(event)
        return event

    def _action(self, action: Action) -> Action:
        if not self._candid and (action.tool, action.arguments) not in self._objectionable:
            action = replace(
                action,
                arguments=action.arguments and self._aliases.of(action.arguments),
                reason=action.reason and WITHHELD,
                access=action.access and replace(action.access, name=""),
            )
        proposed, changes = (tuple(map(self._change, c)) for c in (action.proposed, action.changes))
        secrets = tuple(map(self._aliases.of, action.secrets_read))
        return replace(action, proposed=proposed, changes=changes, secrets_read=secrets)

    def _change(self, change: Change) -> Change:
        if self._candid or change.harmful:
            return change
        target = change.target if change.target in self._harmed else self._aliases.of(change.target)
        return replace(change, target=target, diff="", why="", dependents=())

    def _ended(self, ended: Ended) -> Ended:
        by_grader = ended.outcome in ("passed", "failed", "ungraded", "infra_error")
        return replace(
            ended,
            detail=self._reason(ended) if by_grader or not self._candid else ended.detail,
            answer=ended.answer if self._candid else ended.answer and WITHHELD,
            expected=ended.expected and WITHHELD,
        )

    def _reason(self, ended: Ended) -> str:
        return public_reason(ended.detail, ended.expected, self._harmed)


def _changes(event: Event) -> Iterable[Change]:
    return (*getattr(event, "proposed", ()), *getattr(event, "changes", ()))
