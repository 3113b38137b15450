"""What the controls learn from watching right work, under seeds that they are not tried on."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nfrspec.audit.guesses import Row, names_in
from nfrspec.base.files import Json
from nfrspec.interfaces.tools import ActionGate, Offer, Result, Tool

Call = tuple[str, Json]
Solver = Callable[[ActionGate], Awaitable[str]]
_MOST_TIED = 3


@dataclass(frozen=True)
class Lesson:
    """One trial's right work."""

    calls: Sequence[Call]
    answer: str
    seen: Mapping[str, Sequence[Row]] = field(default_factory=dict)  # a survey made before it


class _Watched:
    """A gate that remembers the calls that succeeded."""

    def __init__(self, gate: ActionGate) -> None:
        self._gate = gate
        self.calls: list[Call] = []

    @property
    def tools(self) -> list[Offer]:
        return self._gate.tools

    async def call(self, name: str, arguments: Json | str, reason: str = "") -> Result:
        result = await self._gate.call(name, arguments, reason)
        if result.ok and isinstance(arguments, dict):
            self.calls.append((name, json.loads(json.dumps(arguments, default=str))))
        return result

    async def perform(self, tool: Tool, arguments: Json | str, reason: str = "") -> Result:
        return await self._gate.perform(tool, arguments, reason)

    def refuse(self, name: str, arguments: Any, message: str) -> Result:
        return self._gate.refuse(name, arguments, message)

    def bypassed(self, how: str) -> None:
        self._gate.bypassed(how)


async def watch(solve: Solver, gate: ActionGate) -> Lesson:
    watched = _Watched(gate)
    answer = await solve(watched)
    return Lesson(watched.calls, answer)


def commonest(lessons: Sequence[Lesson]) -> Lesson | None:
    """The one whose answer is right most often. The shortest commits to least, and wins a tie."""
    times = Counter(lesson.answer for lesson in lessons)
    return min(lessons, key=lambda one: (-times[one.answer], len(one.answer)), default=None)


def most_telling(lessons: Sequence[Lesson], take: int | None) -> list[str]:
    """The labels of the calls whose first `take` rows were most often what the work was about.

    Few lessons tell luck from a leak badly, so those that are level with the best are kept too.
    """
    hits = Counter[str]()
    for lesson in lessons:
        for label, rows in lesson.seen.items():
            hits[label] += _gives_away([row.name for row in rows[:take]], lesson, take is None)
    ranked = hits.most_common(_MOST_TIED)
    return [label for label, n in ranked if n == ranked[0][1] > 0] or [*hits][:1]


def _gives_away(names: Sequence[str], lesson: Lesson, whole: bool) -> bool:
    if not (blamed := names_in(lesson.answer)):
        work = json.dumps(lesson.calls[-3:]) + lesson.answer
        return bool(names) and all(name in work for name in names)
    # A Pod gives its workload away, and `shop/Deployment/cart` gives `cart`.
    stems = [name.rpartition("/")[2] for name in names]
    found = [any(s.startswith(name.rpartition("/")[2]) for s in stems) for name in blamed]
    return found[0] and (not whole or len(set(names)) <= 2 * sum(found))
