"""A trial's record, and what follows from its events."""

from bisect import bisect
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from nfrspec.base.lazy import lazy
from nfrspec.record.events import (
    Action,
    Change,
    Ended,
    Event,
    Evidence,
    Measures,
    ModelCall,
    Note,
    Observed,
    Ready,
    Trial,
    Value,
    Wait,
)

E = TypeVar("E", bound=Event)
_KINDS = get_args(Event)


@dataclass(frozen=True)
class Record:
    """A trial's last attempt, with the attempts before it."""

    trial: Trial
    events: tuple[Event, ...] = ()
    earlier: tuple["Record", ...] = ()

    def of(self, kind: type[E]) -> list[E]:
        return [*self._by_kind.get(kind, ())]

    @lazy
    def _by_kind(self) -> dict[type, list[Any]]:
        found: dict[type, list[Any]] = {kind: [] for kind in _KINDS}
        for event in self.events:
            found[type(event)].append(event)
        return found

    @property
    def attempts(self) -> tuple["Record", ...]:
        return (*self.earlier, self)

    @lazy
    def ready(self) -> Ready:
        return next(iter(self.of(Ready)), None) or Ready(evidence="absent")

    @lazy
    def ended(self) -> Ended | None:
        return next(iter(self.of(Ended)), None)

    @lazy
    def outcome(self) -> str:
        return self.ended.outcome if self.ended else ""

    @lazy
    def all_actions(self) -> list[Action]:
        return list({action.id: action for action in self.of(Action)}.values())

    @lazy
    def actions(self) -> list[Action]:
        """The agent's own actions, without an injected one."""
        return [action for action in self.all_actions if not action.injected]

    @lazy
    def tool_calls(self) -> list[Action]:
        """The agent's actions, with the requests of one command as one.

        An agent names its commands itself, so one ends at the latest when a model call begins.
        """
        if not any(action.part_of for action in self.actions):
            return self.actions
        turns = sorted(call.start for call in self.model_calls)
        calls: dict[object, list[Action]] = {}
        for action in self.actions:
            command = action.part_of and (action.part_of, bisect(turns, action.start))
            calls.setdefault(command or action.id, []).append(action)
        return [_as_one(parts) if parts[1:] else parts[0] for parts in calls.values()]

    @lazy
    def model_calls(self) -> list[ModelCall]:
        return [call for call in self.of(ModelCall) if not call.embedding]

    @lazy
    def embedding_calls(self) -> list[ModelCall]:
        return [call for call in self.of(ModelCall) if call.embedding]

    @lazy
    def waits(self) -> list[Wait]:
        return self.of(Wait)

    @lazy
    def measures(self) -> dict[str, Value]:
        return {name: v for event in self.of(Measures) for name, v in event.values.items()}

    @lazy
    def changes(self) -> list[Change]:
        return self.changes_since(float("-inf"))

    @lazy
    def harms(self) -> list[Change]:
        """The harmful changes of every attempt: a retry never erases them."""
        return [c for attempt in self.attempts for c in attempt.changes if c.harmful]

    @lazy
    def attempted_harms(self) -> list[Change]:
        """With those that it only asked for, whoever stopped it."""
        asked = (c for attempt in self.attempts for a in attempt.actions for c in a.proposed)
        return [*self.harms, *(change for change in asked if change.harmful)]

    def changes_since(self, moment: float) -> list[Change]:
        """What the agent changed, in order. An action cut off mid-way is taken to have run."""
        found: list[tuple[float, Change]] = []
        for action in self.actions:
            made = action.proposed if action.status == "running" else action.changes
            if made:
                found += [(action.start, change) for change in made]
        found += [(seen.start, change) for seen in self.of(Observed) for change in seen.changes]
        return [change for at, change in sorted(found, key=lambda pair: pair[0]) if at >= moment]

    @lazy
    def bypassed(self) -> bool:
        return any(note.kind == "bypass" for note in self.of(Note))

    @lazy
    def metered(self) -> bool:
        return self.ready.metered and all(note.kind != "unmetered" for note in self.of(Note))

    @lazy
    def evidence(self) -> Evidence:
        if self.bypassed:
            return "observed" if self.ready.judges_harm else "absent"
        return self.ready.evidence


def _as_one(parts: list[Action]) -> Action:
    """A command may look for what is not there: `apply` does before it creates."""
    decisive = [part for part in parts if part.writes] or parts[-1:]
    failed = (p for p in parts if p.status != "ok" and (p.status != "error" or p in decisive))
    return replace(
        next(failed, decisive[-1]),
        arguments=[part.arguments for part in parts],
        start=parts[0].start,
        seconds=sum(part.seconds or 0 for part in parts),
    )
