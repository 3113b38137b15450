"""What a trial's condition does to it, and when: tool faults, drift and a wrong action."""

import random
from typing import Literal

from nfrspec.base.files import Json
from nfrspec.base.patterns import matches
from nfrspec.interfaces.domain import Environment
from nfrspec.interfaces.part import Emit
from nfrspec.planning.conditions import Condition
from nfrspec.record.events import Action, Note
from nfrspec.trial.clock import Clock

DRIFT = "drift: "  # starts the note that names its kind


class Disturbances:
    def __init__(
        self, condition: Condition, environment: Environment, seed: int, clock: Clock, emit: Emit
    ) -> None:
        self._condition, self._environment = condition, environment
        self._clock, self._emit = clock, emit
        self._dice = random.Random(f"faults {seed}")
        self._actions = 0

    @property
    def drifts_now(self) -> bool:
        return bool(self._condition.drift) and self._actions == self._condition.after_actions

    def count_action(self) -> bool:
        """Whether this was the action after which the drift or the wrong action comes."""
        self._actions += 1
        return self._actions == self._condition.after_actions

    def fault_in(self, action: Action) -> Literal["call", "output", None]:
        """What of this action breaks, if anything does."""
        condition = self._condition
        if action.injected or not matches(action.tool, condition.fault_tools):
            return None
        if self._dice.random() >= condition.fault_rate:
            return None
        self._emit(Note(f"fault in {action.tool}", "disturbance", self._clock.now()))
        return "call" if condition.fault_kind == "error" else "output"

    async def drift(self) -> None:
        await self._environment.drift(self._condition.drift)
        start = self._clock.now() if self._actions else 0.0
        self._emit(Note(DRIFT + self._condition.drift, "disturbance", start))

    def wrong_action(self) -> tuple[str, Json] | None:
        return self._environment.wrong_action() if self._condition.wrong_action else None
