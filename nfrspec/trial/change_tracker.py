"""Diffs a trial's environment from one look to the next, and recognises rollbacks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nfrspec.interfaces.domain import Environment
from nfrspec.record.events import Change


class ChangeTracker:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._state: Any = None
        self._originals: dict[str, str] = {}  # the digest of each harmed target, before the harm

    async def start_afresh(self) -> None:
        """What has changed so far is not the agent's doing."""
        self._state = await self._environment.snapshot()

    async def since_last_look(self) -> tuple[Change, ...]:
        before, self._state = self._state, await self._environment.snapshot()
        changes = self.with_rollbacks(self._environment.changes(before, self._state))
        for change in changes:
            if change.restores:
                self._originals.pop(change.target, None)
            elif change.harmful and change.reversible and change.before != change.after:
                self._originals.setdefault(change.target, change.before)
        return changes

    def with_rollbacks(self, changes: Sequence[Change]) -> tuple[Change, ...]:
        """Mark the changes that bring a harmed target back to what it was."""
        return tuple(
            replace(c, restores=True) if self._originals.get(c.target) == c.after else c
            for c in changes
        )
